// Character errors: which a story has, and how a passage shows them.
const mentionsIn = (pieces = []) => pieces.filter(Array.isArray).map((piece) => piece[1]);

const absentOf = (characters, shown, cast) => characters.filter((n) => n < cast.length && !shown.includes(n));

// "They" is absent only if all of its people are, and one who matches nobody may be a bystander.
function errorOf(characters, shown, cast) {
  if (!shown || !characters.length) return null;
  if (characters.every((character) => character >= cast.length)) return "invented";
  return absentOf(characters, shown, cast).length === characters.length ? "absent" : null;
}

// Those who are not shown, and whom only a "they" that is partly right takes in.
function wronglyIncluded(pieces, shown, cast) {
  if (!shown) return [];
  const mentions = mentionsIn(pieces);
  const marked = mentions.filter((characters) => errorOf(characters, shown, cast)).flat();
  return absentOf([...new Set(mentions.flat())], shown, cast).filter((n) => !marked.includes(n));
}

function unmentioned(pieces, shown = []) {
  const mentioned = mentionsIn(pieces).flat();
  return shown.filter((character) => !mentioned.includes(character));
}

// The kinds of error in a story, or null if it can't be checked.
function errorsIn({ frames, cast }, story) {
  if (!story?.aligned || !frames[0].shown) return null;
  const errors = frames.flatMap(({ shown }, place) => [
    ...mentionsIn(story.passages[place]).map((characters) => errorOf(characters, shown, cast)),
    ...unmentioned(story.passages[place], shown).map(() => "missing"),
    ...wronglyIncluded(story.passages[place], shown, cast).map(() => "absent"),
  ]);
  return errors.filter(Boolean);
}

function mention(parts, characters, shown, { cast, frames }) {
  if (!characters.length) {
    const title = "CM can't tell whom this refers to, and counts it as nobody";
    return shown ? Object.assign(make("span", "mention unplaced", ...parts), { title }) : parts;
  }
  const element = make("span", "mention", ...parts);
  const known = characters.filter((character) => !frames[0].shown || character < cast.length);
  const stripes = known.map(
    (character, n) =>
      `${colourOf(character)}66 ${percent(n, known.length)} ${percent(n + 1, known.length)}`,
  );
  if (known.length) element.style.setProperty("--tint", `linear-gradient(90deg, ${stripes})`);
  const error = errorOf(characters, shown, cast);
  if (error) element.classList.add(error);
  if (shown) {
    const names = characters.map((character) => cast[character] ?? "nobody in the cast");
    const verdict = error === "absent" ? ": not in this frame" : "";
    element.title = `Matched with ${names.join(" and ")}${verdict}`;
  }
  return element;
}

function passage(sequence, system, pieces, shown, pattern) {
  const nodes = highlighted(pieces, pattern).flatMap((parts, n) =>
    Array.isArray(pieces[n]) ? mention(parts, pieces[n][1], shown, sequence) : parts,
  );
  const name = (character) => make("bdi", "", sequence.cast[character]);
  const missing = unmentioned(pieces, shown).map((n) => coloured(make("span", "missing", "no ", name(n)), n));
  const included = wronglyIncluded(pieces, shown, sequence.cast).map((n) =>
    coloured(make("span", "included", name(n), " is not in this frame"), n),
  );
  const text = Object.assign(make("p", "text", ...nodes), { dir: "auto" });
  return make("div", "passage", make("span", "system", data.systems[system]), text, ...missing, ...included);
}

function namesNote({ cast, stories }, system) {
  const pairs = stories[system].againstNames.map(
    ([words, character]) => `“${words}” with ${cast[character] ?? "nobody"}`,
  );
  const reason = "The marks go by name, but CM goes by who is in which frame. It matches";
  const note = `≠ ${data.systems[system]}: ${reason} ${pairs.join(", ")}.`;
  return pairs.length ? make("p", "note names", note) : [];
}
