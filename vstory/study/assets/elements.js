const byId = (id) => document.getElementById(id);

// A string becomes a text node, so nothing in a story or a name is ever read as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const box = (className, ...children) => element("div", { className }, ...children);

function picture(item, place) {
  const image = { src: study.pictures[item.pictures[place]], alt: `Picture ${place + 1}` };
  const enlarge = () => {
    byId("zoom").replaceChildren(element("img", image));
    byId("zoom").showModal();
  };
  return element(
    "button",
    { className: "picture", onclick: enlarge },
    element("img", image),
    element("span", { ariaHidden: "true" }, `${place + 1}`),
  );
}

const strip = (item) => box("strip", ...item.pictures.map((_, place) => picture(item, place)));

const passage = (text, className = "") =>
  element("p", { className: `passage ${className} ${text ? "" : "empty"}` }, text || "(no text)");
