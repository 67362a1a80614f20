// What the parts of the page share. Text only ever enters as text nodes, never as HTML.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const colourOf = (character) => data.colours[character % data.colours.length];
const percent = (part, whole) => `${(100 * part) / whole}%`;
const TALLEST_FRAME = 300;

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

function coloured(element, character) {
  element.style.setProperty("--colour", colourOf(character));
  return element;
}

function picture(frame) {
  return Object.assign(new Image(), { src: byId(frame.picture).textContent, alt: "" });
}

function framed(frame, ...overlays) {
  const [width, height] = frame.size;
  const element = make("div", "frame", picture(frame), ...overlays);
  element.style.aspectRatio = `${width} / ${height}`;
  element.style.width = `min(100%, ${(TALLEST_FRAME * width) / height}px)`;
  return element;
}

byId("baseline")?.addEventListener("change", ({ target }) => {
  for (const test of document.querySelectorAll("[data-against]")) {
    test.hidden = test.dataset.against !== target.value;
  }
});
