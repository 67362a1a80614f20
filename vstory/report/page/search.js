// Search that treats "didn't" and "did n't", "town's" and "town 's", or "night." and "night .", as the same.
const WORD = String.raw`(?:(?!n')[\p{L}\p{M}\p{N}])`;
const TOKENS = new RegExp(String.raw`${WORD}+(?: ${WORD}+)*|\S`, "giu");
const SPELLINGS = { " ": String.raw`\s+`, "'": "['‘’]", '"': '["“”]', "-": "[-–—]" };

function spelt(character) {
  const [plain, apart] = [character.replace(/[.*+?^${}()|[\]\\]/, "\\$&"), character.normalize("NFD")];
  return SPELLINGS[character] ?? (apart === character ? plain : `(?:${plain}|${apart})`);
}

function searchPattern(query) {
  const plain = query.normalize().replace(/\s+/g, " ").replace(/[‘’]/g, "'").replace(/[“”]/g, '"');
  const tokens = plain.match(TOKENS)?.map((token) => [...token].map(spelt).join(""));
  return tokens && new RegExp(tokens.join(String.raw`\s*`), "giu");
}

function matches(sequence, { pattern, systems }) {
  const whole = (story) => story.passages.map((pieces) => pieces.map(textOf).join("")).join(" ");
  const found = (text) => text.search(pattern) >= 0;
  return (
    [sequence.id, sequence.source, ...sequence.cast].some(found) ||
    systems.map((system) => sequence.stories[system]).some((story) => story && found(whole(story)))
  );
}

// Each piece of a passage as nodes, with the search's hits marked. A hit may span pieces.
function highlighted(pieces, pattern) {
  const texts = pieces.map(textOf);
  const hits = pattern ? [...texts.join("").matchAll(pattern)] : [];
  let offset = 0;
  return texts.map((text) => {
    const parts = [];
    let done = 0;
    for (const { index, 0: hit } of hits) {
      const from = Math.max(index - offset, 0);
      const to = Math.min(index + hit.length - offset, text.length);
      if (from >= to) continue;
      parts.push(text.slice(done, from), make("mark", "", text.slice(from, to)));
      done = to;
    }
    offset += text.length;
    return [...parts, text.slice(done)];
  });
}
