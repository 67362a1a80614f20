const noMarks = () => Object.fromEntries(study.questions.map(({ name }) => [name, []]));

// Marks are a draft until the rater presses Done: a story that nobody read is not free of errors.
const task = {
  rows: [],
  current: 0,

  isValid: (rating, item) =>
    Object.keys(rating).length === study.questions.length &&
    study.questions.every(
      ({ name }) =>
        Array.isArray(rating[name]) &&
        rating[name].every((number) => Number.isInteger(number) && number - 1 in item.stories[0]),
    ),
  isFinished: (rating) => Boolean(rating),

  draw(item) {
    this.rows = item.stories[0].map((text, place) => {
      const marks = box("choices", ...study.questions.map((question) => this.mark(question, place)));
      const row = box("row", ...(item.aligned ? [picture(item, place)] : []), passage(text), marks);
      row.onclick = () => this.choose(place);
      row.addEventListener("focusin", row.onclick);
      return row;
    });
    const sheet = box(item.aligned ? "sheet aligned" : "sheet", ...this.rows);
    byId("item").replaceChildren(...(item.aligned ? [] : [strip(item)]), sheet);
    byId("questions").replaceChildren(
      ...study.questions.map(({ name, title, meaning }) =>
        box("question", element("h2", { className: name }, title), element("p", {}, meaning)),
      ),
    );
    this.choose(0);
  },

  mark({ name, title }, place) {
    const number = place + 1;
    const toggle = ({ ratings, drafts }, id) => {
      const marks = ratings[id] ?? (drafts[id] ??= noMarks());
      marks[name] = marks[name].includes(number)
        ? marks[name].filter((other) => other !== number)
        : [...marks[name], number].sort((a, b) => a - b);
    };
    const ariaLabel = `Passage ${number}: ${title}`;
    const onclick = () => change(toggle);
    return element("button", { name, value: number, className: name, ariaLabel, onclick }, title);
  },

  choose(place) {
    this.current = Math.max(0, Math.min(place, this.rows.length - 1));
    this.rows.forEach((row, other) => row.classList.toggle("current", other === this.current));
  },

  refresh({ ratings, drafts }, id) {
    const marks = ratings[id] ?? drafts[id] ?? noMarks();
    for (const button of byId("item").querySelectorAll(".choices button")) {
      button.ariaPressed = marks[button.name].includes(Number(button.value));
    }
    const count = Object.values(marks).flat().length;
    byId("next-label").textContent = `Done: ${count || "no"} error${count === 1 ? "" : "s"}`;
  },

  confirm() {
    change(({ ratings, drafts }, id) => {
      ratings[id] ??= drafts[id] ?? noMarks();
      delete drafts[id];
    });
  },

  actionOf(key) {
    const step = { ArrowUp: -1, ArrowDown: 1 }[key];
    if (step) {
      return () => {
        this.choose(this.current + step);
        this.rows[this.current].scrollIntoView({ block: "nearest" });
      };
    }
    const button = this.rows[this.current].querySelectorAll(".choices button")[Number(key) - 1];
    return button && (() => button.click());
  },
};
