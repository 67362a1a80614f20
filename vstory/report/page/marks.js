// Character errors: which a story has, and how a passage shows them.
const mentionsIn = (pieces = []) => pieces.filter(Array.isArray).map((piece) => piece[1]);

// "They" is absent only if all of its people are, and one who matches nobody may be a bystander.
function errorOf(characters, shown, cast) {
  if (!shown) return null;
  if (characters.every((character) => character >= cast.length)) return "invented";
  return characters.every((each) => each < cast.length && !shown.includes(each)) ? "absent" : null;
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
  ]);
  return errors.filter(Boolean);
}

function mention(parts, characters, shown, { cast, frames }, story) {
  const element = make("span", "mention", ...parts);
  const known = characters.filter((character) => !frames[0].shown || character < cast.length);
  const stripes = known.map(
    (character, n) =>
      `${colourOf(character)}66 ${percent(n, known.length)} ${percent(n + 1, known.length)}`,
  );
  if (known.length) element.style.setProperty("--tint", `linear-gradient(90deg, ${stripes})`);
  const error = errorOf(characters, shown, cast);
  const overruled = story.againstNames.some(([, character]) => `${character}` === `${characters}`);
  element.classList.add(...[error, overruled && "overruled"].filter(Boolean));
  if (shown) {
    const names = characters.map((character) => cast[character] ?? "nobody in the cast");
    const verdict = error === "absent" ? ": not in this frame" : "";
    element.title = `Matched with ${names.join(" and ")}${verdict}${overruled ? ". See ≠ below." : ""}`;
  }
  return element;
}

function passage(sequence, system, pieces, shown, pattern) {
  const story = sequence.stories[system];
  const nodes = highlighted(pieces, pattern).flatMap((parts, n) =>
    Array.isArray(pieces[n]) ? mention(parts, pieces[n][1], shown, sequence, story) : parts,
  );
  const missing = unmentioned(pieces, shown).map((character) =>
    coloured(make("span", "missing", "no ", make("bdi", "", sequence.cast[character])), character),
  );
  const text = Object.assign(make("p", "text", ...nodes), { dir: "auto" });
  return make("div", "passage", make("span", "system", data.systems[system]), text, ...missing);
}

function namesNote({ cast, stories }, system) {
  const pairs = stories[system].againstNames.map(
    ([words, character]) => `“${words}” with ${cast[character] ?? "nobody"}`,
  );
  const reason = "CM goes by who is in which frame, not by names. Its best assignment matches";
  const note = `≠ ${data.systems[system]}: ${reason} ${pairs.join(", ")}.`;
  return pairs.length ? make("p", "note names", note) : [];
}
