const VOTES = { A: "A", tie: "Tie", B: "B" };

const task = {
  isValid: (rating) =>
    Object.entries(rating).every(
      ([name, vote]) => study.questions.some((q) => q.name === name) && Object.hasOwn(VOTES, vote),
    ),
  isFinished: ({ ratings }, id) => study.questions.every(({ name }) => ratings[id]?.[name]),

  draw(item) {
    const [a, b] = item.stories;
    const heads = box("row heads", box("a", "Story A"), box("b", "Story B"));
    const rows = a.map((text, place) =>
      box("row", ...(item.aligned ? [picture(item, place)] : []), passage(text, "a"), passage(b[place], "b")),
    );
    const sheet = box(item.aligned ? "sheet aligned" : "sheet", heads, ...rows);
    const strip = item.aligned ? [] : [box("strip", ...item.pictures.map((_, place) => picture(item, place)))];
    byId("item").replaceChildren(...strip, sheet);
    byId("questions").replaceChildren(...study.questions.map(this.question));
  },

  question({ name, title, meaning }, place) {
    const choices = Object.entries(VOTES).map(([vote, label], side) =>
      element(
        "button",
        {
          name,
          value: vote,
          ariaLabel: `${title}: ${label}`,
          onclick: () => change((work, id) => setAnswer(work, id, name, vote)),
        },
        `${label} `,
        element("kbd", {}, `${3 * place + side + 1}`),
      ),
    );
    return box("question", element("h2", {}, title), element("p", {}, meaning), box("choices", ...choices));
  },

  refresh(work, id) {
    for (const button of byId("questions").querySelectorAll("button")) {
      button.ariaPressed = work.ratings[id]?.[button.name] === button.value;
    }
    byId("next-label").textContent = "Next";
    byId("next").disabled = !this.isFinished(work, id);
  },

  confirm() {},

  actionOf(key) {
    const button = byId("questions").querySelectorAll("button")[Number(key) - 1];
    return button && (() => button.click());
  },
};
