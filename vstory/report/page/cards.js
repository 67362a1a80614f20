// One sequence as a card, and one of its frames enlarged.
const ARROWS = { ArrowLeft: -1, ArrowRight: 1 };
// An enlarged frame takes a step of the history, so that Back closes it. This is its address meanwhile.
let enlargedAt = null;

function box([character, left, top, right, bottom], [width, height], cast) {
  const element = coloured(make("span", "box", make("bdi", "", cast[character])), character);
  // A name may be wider than its box, so it runs towards the frame's middle.
  element.classList.toggle("on-the-right", left + right > width);
  Object.assign(element.style, {
    left: percent(left, width),
    top: percent(top, height),
    width: percent(right - left, width),
    height: percent(bottom - top, height),
  });
  return element;
}

// Lift each box's name above those that it would cover.
function separateNames() {
  const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom - 1 && b.top < a.bottom - 1;
  for (const frame of document.querySelectorAll(".frame:has(.box)")) {
    const taken = [];
    for (const name of frame.querySelectorAll(".box bdi")) {
      name.style.bottom = "0";
      let covered;
      while ((covered = taken.find((other) => overlap(name.getBoundingClientRect(), other)))) {
        name.style.bottom = `${parseFloat(name.style.bottom) + name.getBoundingClientRect().bottom - covered.top}px`;
      }
      taken.push(name.getBoundingClientRect());
    }
  }
}

// A frame with its boxes, then its passage from each of `systems`.
function frameAndPassages(sequence, place, systems, pattern) {
  const frame = sequence.frames[place];
  return [
    framed(frame, ...(frame.boxes ?? []).map((each) => box(each, frame.size, sequence.cast))),
    ...systems.map((system) =>
      passage(sequence, system, sequence.stories[system].passages[place] ?? [], frame.shown, pattern),
    ),
  ];
}

function enlarge(sequence, place, systems, pattern) {
  const [dialog, total] = [byId("enlarged"), sequence.frames.length];
  const move = (step) => enlarge(sequence, (place + step + total) % total, systems, pattern);
  byId("enlarged-title").textContent = `${sequence.id}: frame ${place + 1} of ${total}`;
  byId("enlarged-frame").replaceChildren(...frameAndPassages(sequence, place, systems, pattern));
  byId("earlier").onclick = () => move(-1);
  byId("later").onclick = () => move(1);
  dialog.onkeydown = ({ key }) => {
    if (key in ARROWS) move(ARROWS[key]);
  };
  if (!dialog.open) {
    dialog.showModal();
    enlargedAt = location.href;
    history.pushState(null, "");
  }
  separateNames();
}

function heading(sequence, systems, metric) {
  const link = make("a", "", sequence.id);
  Object.assign(link, { href: linkTo("stories", { story: sequence.id }), title: "Link to this sequence" });
  const cast = sequence.cast.map((name, number) => {
    const portrait = sequence.portraits[number];
    const face = portrait === null ? [] : [picture(portrait)];
    return coloured(make("span", "character", ...face, make("bdi", "", name)), number);
  });
  const totals = systems.flatMap((system) => {
    const score = sequence.stories[system].scores[metric?.name];
    if (score === undefined) return [];
    return [" ", make("span", "", `${data.systems[system]} `, make("b", "", score.toFixed(metric.decimals)))];
  });
  return make(
    "div",
    "heading",
    make("h3", "", link),
    make("span", "note", sequence.source === sequence.id ? "" : sequence.source),
    ...cast,
    make("span", "note totals", ...(totals.length ? [`${metric.heading}:`, ...totals] : [])),
  );
}

function card(sequence, { systems, metric, pattern }) {
  const present = systems.filter((system) => sequence.stories[system]);
  const aligned = present.filter((system) => sequence.stories[system].aligned);
  const columns = sequence.frames.map((_, place) => {
    const [frame, ...passages] = frameAndPassages(sequence, place, aligned, pattern);
    const button = Object.assign(make("button", "zoom", frame), { ariaLabel: `Enlarge frame ${place + 1}` });
    button.onclick = () => enlarge(sequence, place, aligned, pattern);
    return make("div", "column", button, ...passages);
  });
  const whole = present.filter((system) => !aligned.includes(system)).map((system) => {
    const pieces = sequence.stories[system].passages.flatMap((each, n) => (n ? [" ", ...each] : each));
    const element = passage(sequence, system, pieces, undefined, pattern);
    element.firstChild.append(" (shown whole, as it doesn't have one passage per frame)");
    return element;
  });
  const element = make(
    "article",
    "card",
    heading(sequence, present, metric),
    make("div", "frames", ...columns),
    ...whole,
    ...aligned.flatMap((system) => namesNote(sequence, system)),
  );
  element.style.setProperty("--rows", aligned.length + 1);
  return element;
}
