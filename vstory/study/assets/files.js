// Saving a rater's work as a file, and joining such a file with what this browser has.
// `inFile` holds the answers of the file that was last saved or loaded, in the form of `answersOf`.
const answersOf = ({ ratings, unfinished }) =>
  JSON.stringify(study.items.map(({ id }) => [unfinished.includes(id), ...study.questions.map(({ name }) => ratings[id]?.[name])]));
const isSaved = (work) => work.inFile === answersOf(work);

function save() {
  countTime();
  const { inFile, ...work } = storage.read(rater);
  const text = JSON.stringify({ version: study.version, study: study.id, batch: study.batch, rater, ...work }, null, 2);
  const href = URL.createObjectURL(new Blob([`${text}\n`], { type: "application/json" }));
  const download = `ratings-${study.id}-${study.batch}-${rater.replace(/[^\p{L}\p{N}]+/gu, "_")}.json`;
  element("a", { href, download }).click();
  storage.change(rater, (kept) => (kept.inFile = answersOf(work)));
  const waiting = work.unfinished.map((id) => study.items.findIndex((item) => item.id === id) + 1);
  const reminder = waiting.length ? ` Your marks on item ${waiting.join(", ")} count once you press Done.` : "";
  notify(`Saved. Look for ${download} among your downloads.${reminder}`);
  refresh();
}

function faultOf(saved) {
  const isObject = (value) => value?.constructor === Object;
  const isValid = ([id, rating]) => {
    const item = study.items.find((item) => item.id === id);
    return item && isObject(rating) && task.isValid(rating, item);
  };
  if (!isObject(saved?.ratings) || !saved.rater?.trim?.()) return "holds no ratings";
  if (saved.study !== study.id) return "belongs to another study";
  if (saved.batch !== study.batch) return "belongs to another page of this study";
  if (addressed && storage.keyOf(tidyName(saved.rater)) !== storage.keyOf(addressed)) return "is another rater’s";
  const isWhole = Array.isArray(saved.unfinished) && isObject(saved.changed) && isObject(saved.seconds);
  return isWhole && saved.version === study.version && Object.entries(saved.ratings).every(isValid) ? null : "is damaged";
}

// Of two different answers the later one stays. Returns what happened, in words.
function merge(work, saved) {
  let [replaced, kept] = [0, 0];
  for (const [id, rating] of Object.entries(saved.ratings)) {
    const isOpen = (side) => !side.ratings[id] || side.unfinished.includes(id);
    const staysOpen = isOpen(work) && isOpen(saved);
    work.unfinished = [...work.unfinished.filter((other) => other !== id), ...(staysOpen ? [id] : [])];
    work.seconds[id] = Math.max(work.seconds[id] ?? 0, Number(saved.seconds[id]) || 0);
    for (const [name, answer] of Object.entries(rating)) {
      const [ours, theirs] = [work, saved].map((side) => Number(side.changed[id]?.[name]) || 0);
      const differs = name in (work.ratings[id] ?? {}) && `${work.ratings[id][name]}` !== `${answer}`;
      if (theirs < ours) {
        kept += differs;
      } else {
        replaced += differs;
        (work.ratings[id] ??= {})[name] = answer;
        (work.changed[id] ??= {})[name] = theirs;
      }
    }
  }
  work.consent ??= saved.consent;
  if (!isSaved(work)) work.inFile = answersOf(saved);
  return (
    (replaced ? ` It replaced ${counted(replaced, "older answer")} in this browser.` : "") +
    (kept ? ` This browser had ${counted(kept, "newer answer")}, which it kept.` : "")
  );
}

async function load(file) {
  const saved = await file.text().then(JSON.parse).catch(() => null);
  const fault = faultOf(saved);
  if (fault) {
    byId("load-fault").textContent = `${file.name} ${fault}. Choose a file that you saved from this page.`;
    byId("load-fault").hidden = false;
    return;
  }
  const name = tidyName(saved.rater);
  let outcome;
  storage.change(name, (work) => (outcome = merge(work, saved)));
  signIn(name);
  notify(`Loaded ${counted(Object.keys(saved.ratings).length, "item")} from ${file.name}.${outcome}`);
}

byId("save").onclick = byId("end-save").onclick = save;
byId("load").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => target.files[0] && load(target.files[0]).then(() => (target.value = ""));
addEventListener("beforeunload", (event) => {
  const isAtRisk = (work) => Object.keys(work.ratings).length && !isSaved(work);
  if (storage.failed && [...storage.memory.values()].some(isAtRisk)) event.preventDefault();
});
