// The story browser. Only one page of sequences is ever in the document.
const PAGE = 8;
const view = { sequences: [], start: 0, systems: [], query: "" };
const searchable = new Map();

const textOf = (piece) => (typeof piece === "string" ? piece : piece[0]);
const folded = (text) => text.toLowerCase().replace(/\s+/g, " ");

function matches(sequence) {
  if (!searchable.has(sequence)) {
    const whole = (story) => story?.passages.map((p) => p.map(textOf).join("")).join(" ") ?? "";
    searchable.set(sequence, {
      heading: folded([sequence.id, sequence.source, ...sequence.cast].join(" ")),
      stories: sequence.stories.map((story) => folded(whole(story))),
    });
  }
  const { heading, stories } = searchable.get(sequence);
  return heading.includes(view.query) || view.systems.some((s) => stories[s].includes(view.query));
}

function sorted(sequences, order) {
  const [metric, first, second] = ["metric", "first", "second"].map((id) => byId(id).value);
  const score = (sequence, system) => sequence.stories[system]?.scores[metric] ?? NaN;
  const rank = {
    order: () => 0,
    worst: (sequence) => score(sequence, first),
    best: (sequence) => -score(sequence, first),
    gap: (sequence) => -Math.abs(score(sequence, first) - score(sequence, second)),
  }[order];
  const ranked = sequences.map((sequence) => [rank(sequence), sequence]);
  const scored = ranked.filter(([value]) => !Number.isNaN(value)).sort((a, b) => a[0] - b[0]);
  return [...scored, ...ranked.filter(([value]) => Number.isNaN(value))].map((pair) => pair[1]);
}

// `text` starts at `offset` in its passage, where the search found `hits`.
function highlighted(text, offset, hits) {
  const parts = [];
  let done = 0;
  for (const hit of hits) {
    const [from, to] = hit.map((edge) => Math.min(Math.max(edge - offset, 0), text.length));
    if (from < to) {
      parts.push(text.slice(done, from), make("mark", "", text.slice(from, to)));
      done = to;
    }
  }
  return [...parts, text.slice(done)];
}

function hitsIn(text) {
  if (!view.query) return [];
  const pattern = new RegExp(view.query.replace(/[.*+?^${}()|[\]\\]/g, "\\$&"), "gi");
  return [...text.matchAll(pattern)].map((hit) => [hit.index, hit.index + hit[0].length]);
}

function mention(parts, characters, cast, shown) {
  const element = make("span", "mention", ...parts);
  const known = characters.filter((character) => !cast.length || character < cast.length);
  const stripes = known.map(
    (character, n) =>
      `${colourOf(character)}66 ${percent(n, known.length)} ${percent(n + 1, known.length)}`,
  );
  if (known.length) element.style.setProperty("--tint", `linear-gradient(90deg, ${stripes})`);
  element.classList.toggle("invented", !known.length);
  if (shown) {
    element.classList.toggle("error", characters.some((character) => !shown.includes(character)));
    const fault = (character) => (shown.includes(character) ? "" : ": not in this frame");
    element.title = characters
      .map((character) => (cast[character] ? cast[character] + fault(character) : "matches nobody"))
      .join(", ");
  }
  return element;
}

function passage(sequence, system, place) {
  const pieces = sequence.stories[system].passages[place] ?? [];
  const shown = sequence.cast.length ? sequence.frames[place].shown : undefined;
  const hits = hitsIn(pieces.map(textOf).join(""));
  const element = make("p", "passage", make("span", "system", data.systems[system]));
  let offset = 0;
  for (const piece of pieces) {
    const parts = highlighted(textOf(piece), offset, hits);
    if (typeof piece === "string") element.append(...parts);
    else element.append(mention(parts, piece[1], sequence.cast, shown));
    offset += textOf(piece).length;
  }
  const mentioned = pieces.flatMap((piece) => (typeof piece === "string" ? [] : piece[1]));
  for (const character of (shown ?? []).filter((each) => !mentioned.includes(each))) {
    element.append(coloured(make("span", "missing", `no ${sequence.cast[character]}`), character));
  }
  return element;
}

function box([character, left, top, right, bottom], [width, height], cast) {
  const element = coloured(make("div", "box", make("span", "", cast[character])), character);
  Object.assign(element.style, {
    left: percent(left, width),
    top: percent(top, height),
    width: percent(right - left, width),
    height: percent(bottom - top, height),
  });
  return element;
}

function card(sequence) {
  const systems = view.systems.filter((system) => sequence.stories[system]);
  const metric = byId("metric").value;
  const totals = systems
    .filter((system) => metric in sequence.stories[system].scores)
    .flatMap((system) => [
      ` ${data.systems[system]} `,
      make("b", "", sequence.stories[system].scores[metric].toFixed(0)),
    ]);
  const heading = make(
    "div",
    "heading",
    make("h3", "", sequence.id),
    make("span", "note", sequence.source),
    ...sequence.cast.map((name, number) => coloured(make("span", "character", name), number)),
    make("span", "note totals", ...(totals.length ? [`${data.metrics[metric]}:`, ...totals] : [])),
  );
  const columns = sequence.frames.map((frame, place) =>
    make(
      "div",
      "column",
      framed(frame, ...(frame.boxes ?? []).map((each) => box(each, frame.size, sequence.cast))),
      ...systems.map((system) => passage(sequence, system, place)),
    ),
  );
  const element = make("article", "card", heading, make("div", "frames", ...columns));
  element.style.setProperty("--rows", systems.length + 1);
  return element;
}

function showPage(start) {
  const total = view.sequences.length;
  const end = Math.min(start + PAGE, total);
  view.start = start;
  byId("list").replaceChildren(...view.sequences.slice(start, end).map(card));
  const found = view.query ? ` that match, among ${data.sequences.length}` : "";
  byId("count").textContent = total
    ? `Sequences ${start + 1} to ${end} of ${total}${found}`
    : "No sequence matches.";
  byId("previous").disabled = !start;
  byId("next").disabled = end === total;
  byId("pages").hidden = total <= PAGE;
}

function refresh() {
  const order = byId("sort").value;
  byId("metric").parentElement.hidden = byId("first").parentElement.hidden = order === "order";
  byId("second").parentElement.hidden = order !== "gap";
  view.query = folded(byId("search").value).trim();
  view.systems = [...byId("systems").querySelectorAll(":checked")].map((each) => +each.value);
  view.sequences = sorted(view.query ? data.sequences.filter(matches) : data.sequences, order);
  showPage(0);
}

byId("controls").addEventListener("input", refresh);
byId("controls").addEventListener("submit", (event) => event.preventDefault());
for (const [id, step] of [["previous", -PAGE], ["next", PAGE]]) {
  byId(id).addEventListener("click", () => {
    showPage(view.start + step);
    byId("controls").scrollIntoView();
  });
}
refresh();
