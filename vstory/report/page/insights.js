// One sequence inside each model: the coherence loss's similarities, and the LSTM's attention.
function crop(frame, [left, top, right, bottom]) {
  const image = picture(frame.picture);
  Object.assign(image.style, {
    left: percent(-left, right - left),
    top: percent(-top, bottom - top),
    width: percent(frame.size[0], right - left),
    height: percent(frame.size[1], bottom - top),
  });
  return make("div", "crop", image);
}

function similarityMatrix({ similarities, persons }, frames) {
  // A frame with nobody has a row of zeros, which would flatten the shades of the others.
  const values = similarities.filter((row) => row.some(Boolean)).flat();
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const cell = (value) => {
    const shade = Math.max(0, (value - low) / (high - low || 1));
    const element = make("td", "", value.toFixed(Math.abs(high) < 10 ? 3 : 0));
    element.style.background = `color-mix(in srgb, #0b4a8f ${100 * shade}%, #f2f7fc)`;
    element.style.color = shade > 0.55 ? "white" : "black";
    return element;
  };
  const heads = persons.map(([n, edges]) => make("th", "", crop(frames[n], edges), `frame ${n + 1}`));
  const rows = similarities.map((row, place) =>
    make("tr", "", make("th", "", framed(frames[place])), ...row.map(cell)),
  );
  const head = make("thead", "", make("tr", "", make("th", ""), ...heads));
  return [
    make(
      "p",
      "note",
      "How much each frame (row) shows of each detected person (column). The coherence loss wants " +
        "neighbouring rows alike. Shades run from the lowest value to the highest.",
    ),
    make("div", "sheet", make("table", "matrix", head, make("tbody", "", ...rows))),
  ];
}

function veil(weights) {
  const side = Math.ceil(Math.sqrt(weights.length));
  const canvas = Object.assign(make("canvas", ""), { width: side, height: side });
  const [pixels, most] = [new ImageData(side, side), Math.max(...weights)];
  weights.forEach((weight, cell) => {
    pixels.data[4 * cell + 3] = 195 * (1 - Math.sqrt(weight / most));
  });
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return canvas;
}

function attentionMaps({ attention }, frames) {
  const words = make("div", "words");
  const buttons = attention.map((_, place) => make("button", "", `frame ${place + 1}`));
  const choose = (place) => {
    buttons.forEach((button, n) => button.setAttribute("aria-pressed", n === place));
    words.replaceChildren(
      ...attention[place].map(([word, weights]) =>
        make("figure", "", framed(frames[place], veil(weights)), make("figcaption", "", word)),
      ),
    );
  };
  buttons.forEach((button, place) => button.addEventListener("click", () => choose(place)));
  choose(0);
  const note = "Where the word LSTM looks as it writes each word. Brighter is more weight.";
  return [make("p", "note", note), make("div", "choices", ...buttons), words];
}

for (const [run, insight] of Object.entries(data.insights)) {
  const { frames } = data.sequences.find((sequence) => sequence.id === insight.sequence);
  const [title, draw] = insight.attention.length
    ? ["attention", attentionMaps]
    : ["similarity matrix", similarityMatrix];
  const heading = make("h3", "", `${run}: ${title}, sequence ${insight.sequence}`);
  byId("inside").append(make("div", "card", heading, ...draw(insight, frames)));
}
