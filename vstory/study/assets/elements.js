const byId = (id) => document.getElementById(id);

// A string becomes a text node, so nothing in a story or a name is ever read as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const box = (className, ...children) => element("div", { className }, ...children);

const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function enlargeable(className, source, alt, label) {
  const image = { src: study.pictures[source], alt };
  const onclick = () => {
    byId("zoom").replaceChildren(element("img", image));
    byId("zoom").showModal();
  };
  return element("button", { className, onclick }, element("img", image), element("span", { ariaHidden: "true" }, label));
}

const picture = (item, place) => enlargeable("picture", item.pictures[place], `Picture ${place + 1}`, `${place + 1}`);

const passage = (text, className = "") =>
  element("p", { className: `passage ${className} ${text ? "" : "empty"}`, dir: "auto" }, text || "(no text)");
