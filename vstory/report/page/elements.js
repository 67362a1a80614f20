// What the parts of the page share. Text only ever enters as text nodes, never as HTML.
const byId = (id) => document.getElementById(id);
const pictures = JSON.parse(byId("pictures").textContent);
const stored = JSON.parse(byId("data").textContent);
const data = typeof stored === "string" ? await unzipped(stored) : stored;
const colourOf = (character) => data.colours[character % data.colours.length];
const percent = (part, whole) => `${(100 * part) / whole}%`;
const textOf = (piece) => (typeof piece === "string" ? piece : piece[0]);

function unzipped(base64) {
  const letters = atob(base64);
  const bytes = new Uint8Array(letters.length).map((_, place) => letters.charCodeAt(place));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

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

function picture(number) {
  return Object.assign(new Image(), { src: pictures[number], alt: "" });
}

function framed(frame, ...overlays) {
  const element = make("span", "frame", picture(frame.picture), ...overlays);
  element.style.setProperty("--shape", frame.size[0] / frame.size[1]);
  return element;
}
