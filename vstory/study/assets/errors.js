const noMarks = () => Object.fromEntries(study.questions.map(({ name }) => [name, []]));

// An item is unfinished until the rater presses Done: a story that nobody read is not free of errors.
const task = {
  rows: [],
  current: 0,

  isValid: (rating, item) =>
    Object.keys(rating).length === study.questions.length &&
    study.questions.every(
      ({ name }) =>
        Array.isArray(rating[name]) &&
        rating[name].every((number) => Number.isInteger(number) && number - 1 in item.pictures),
    ),
  isFinished: ({ ratings, unfinished }, id) => id in ratings && !unfinished.includes(id),

  // A row per picture, however long the story is, so that every system can get as many marks.
  draw(item) {
    const [story] = item.stories;
    this.rows = item.pictures.map((_, place) => {
      const marks = box("choices", ...study.questions.map((question) => this.mark(question, place)));
      const row = box("row", picture(item, place), ...(item.aligned ? [passage(story[place])] : []), marks);
      row.onclick = () => this.choose(place);
      row.addEventListener("focusin", row.onclick);
      return row;
    });
    const cast = item.cast.map(({ name, picture }) => enlargeable("portrait", picture, name, name));
    const meanings = study.questions.map(({ name, title, meaning }) =>
      box("question", element("h2", { className: name }, title), element("p", {}, meaning)),
    );
    const hint = "This story is not divided by picture. Judge each picture by the part that tells of it.";
    byId("item").replaceChildren(
      element("aside", {}, box("cast", ...cast), ...meanings),
      ...(item.aligned ? [] : [box("sheet whole", box("aside", hint), ...story.map((text) => passage(text)))]),
      box(item.aligned ? "sheet aligned" : "sheet rows", ...this.rows),
    );
    byId("item").style.setProperty("--rows", Math.max(5, this.rows.length));
    this.choose(0);
  },

  mark({ name, title }, place) {
    const number = place + 1;
    const toggle = (work, id) => {
      if (!work.ratings[id]) work.unfinished.push(id);
      const marks = (work.ratings[id] ??= noMarks())[name];
      const toggled = marks.includes(number) ? marks.filter((other) => other !== number) : [...marks, number];
      setAnswer(work, id, name, toggled.sort((a, b) => a - b));
    };
    const ariaLabel = `Passage ${number}: ${title}`;
    const onclick = () => change(toggle);
    return element("button", { name, value: number, className: name, ariaLabel, onclick }, title);
  },

  choose(place) {
    this.current = Math.max(0, Math.min(place, this.rows.length - 1));
    this.rows.forEach((row, other) => row.classList.toggle("current", other === this.current));
  },

  refresh({ ratings }, id) {
    const marks = ratings[id] ?? noMarks();
    for (const button of byId("item").querySelectorAll(".choices button")) {
      button.ariaPressed = marks[button.name].includes(Number(button.value));
    }
    const count = Object.values(marks).flat().length;
    byId("next-label").textContent = `Done: ${counted(count || "no", "error")}`;
  },

  confirm() {
    change((work, id) => {
      if (this.isFinished(work, id)) return;
      for (const [name, marks] of Object.entries(work.ratings[id] ?? noMarks())) setAnswer(work, id, name, marks);
      work.unfinished = work.unfinished.filter((other) => other !== id);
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
