// Moving through the study, and saving it. An item's id is its number; one past the last is the end.
const END = study.items.length + 1;
const unsaved = new Set();
let rater = null;
let current = 1;

function show(screen) {
  for (const main of document.querySelectorAll("main")) main.hidden = main.id !== screen;
  byId("status").hidden = byId("tools").hidden = screen === "welcome";
  scrollTo(0, 0);
}

function unfinished() {
  const { ratings } = storage.read(rater);
  return study.items.map((_, place) => place + 1).filter((id) => !task.isFinished(ratings[id]));
}

function welcome() {
  byId("name").value = rater ?? "";
  rater = storage.visit = null;
  show("welcome");
  byId("name").focus({ preventScroll: true });
  byId("name").select();
}

function signIn(name, id) {
  rater = name.trim().replace(/\s+/g, " ");
  byId("leave").textContent = `Rater: ${rater}`;
  byId("load-fault").hidden = true;
  go(id ?? unfinished()[0] ?? END);
}

function go(id) {
  current = Math.max(1, Math.min(id, END));
  storage.visit = { rater, current };
  byId("saved").textContent = "";
  if (current < END) task.draw(study.items[current - 1]);
  show(current < END ? "rating" : "end");
  refresh();
  byId(current < END ? "item" : "end-save").focus({ preventScroll: true });
}

function refresh() {
  const left = unfinished();
  byId("progress").value = study.items.length - left.length;
  byId("rated").textContent = `${study.items.length - left.length} of ${study.items.length} rated`;
  byId("end-title").textContent = left.length ? `${left.length} left to rate` : "All rated. Thank you!";
  byId("resume").textContent = left.length ? `Go to item ${left[0]}` : "Look through them again";
  if (current === END) return;
  byId("place").textContent = `Item ${current}${left.includes(current) ? "" : " ✓"}`;
  byId("back").disabled = current === 1;
  task.refresh(storage.read(rater), current);
}

function change(edit) {
  storage.change(rater, (work) => edit(work, current));
  unsaved.add(storage.keyOf(rater));
  refresh();
}

function save() {
  const { ratings } = storage.read(rater);
  const text = JSON.stringify({ version: study.version, study: study.id, rater, ratings }, null, 2);
  const href = URL.createObjectURL(new Blob([`${text}\n`], { type: "application/json" }));
  const download = `ratings-${study.id}-${rater.replace(/[^\p{L}\p{N}]+/gu, "_")}.json`;
  element("a", { href, download }).click();
  unsaved.delete(storage.keyOf(rater));
  byId("saved").textContent = `Look for ${download} among your downloads.`;
}

function faultOf(saved) {
  const isObject = (value) => value?.constructor === Object;
  const isValid = ([id, rating]) =>
    /^[1-9]\d*$/.test(id) && id < END && isObject(rating) && task.isValid(rating, study.items[id - 1]);
  if (!isObject(saved?.ratings) || !saved.rater?.trim?.()) return "holds no ratings";
  if (saved.study !== study.id) return "belongs to another study";
  return saved.version === study.version && Object.entries(saved.ratings).every(isValid) ? null : "is damaged";
}

async function load(file) {
  const saved = await file.text().then(JSON.parse).catch(() => null);
  const fault = faultOf(saved);
  if (fault) {
    byId("load-fault").textContent = `${file.name} ${fault}. Choose a file that this page saved.`;
    byId("load-fault").hidden = false;
    return;
  }
  // The file only fills gaps, so that an old one undoes nothing.
  storage.change(saved.rater.trim().replace(/\s+/g, " "), ({ ratings }) => {
    for (const [id, rating] of Object.entries(saved.ratings)) ratings[id] = { ...rating, ...ratings[id] };
  });
  signIn(saved.rater);
}

function onKey(event) {
  const isShortcut = event.ctrlKey || event.metaKey || event.altKey;
  if (rater === null || isShortcut || byId("zoom").open) return;
  // By position, since some layouts need Shift for digits.
  const key = event.code.match(/^Digit(\d)$/)?.[1] ?? event.key;
  if (key === "Enter" && event.repeat) return event.preventDefault(); // it would rate unseen items
  if (key === "Enter" && event.target.closest("button")) return;
  const moves = {
    ArrowLeft: () => go(current - 1),
    ArrowRight: () => go(current + 1),
    Enter: current < END && (() => byId("next").click()),
  };
  const action = moves[key] ?? (current < END && task.actionOf(key));
  if (action) {
    event.preventDefault();
    action();
  }
}

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  signIn(byId("name").value);
};
byId("next").onclick = (event) => {
  if (event.detail > 1) return; // a double click would rate the next item too
  task.confirm();
  go(current + 1);
};
byId("back").onclick = () => go(current - 1);
byId("skip").onclick = () => go(current + 1);
byId("resume").onclick = () => go(unfinished()[0] ?? 1);
byId("leave").onclick = welcome;
byId("save").onclick = byId("end-save").onclick = save;
byId("load").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => target.files[0] && load(target.files[0]).then(() => (target.value = ""));
byId("zoom").onclick = () => byId("zoom").close();
addEventListener("keydown", onKey);
// A clicked button takes no focus, so that Enter still moves on.
addEventListener("mousedown", (event) => rater && event.target.closest("button") && event.preventDefault());
addEventListener("storage", () => rater && refresh());
addEventListener("beforeunload", (event) => storage.failed && unsaved.size && event.preventDefault());

const visit = storage.visit;
if (visit?.rater) signIn(visit.rater, visit.current);
else welcome();
