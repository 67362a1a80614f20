// Moving through the items. Their places count from 1, and one past the last is the end.
const END = study.items.length + 1;
const DOUBLE_PRESS = 1000; // milliseconds
const PADDING = 6; // pixels under the last line of text
let rater = null;
let current = 1;
let isRead = false; // the item's end has been in view
let shownAt = null; // when the screen changed, until the rater does something on it
let timedFrom = null;

const currentId = () => study.items[current - 1].id;
const notify = (text) => (byId("notice").textContent = text);

function show(screen) {
  for (const main of document.querySelectorAll("main")) main.hidden = main.id !== screen;
  byId("status").hidden = byId("tools").hidden = screen === "welcome";
  notify("");
  scrollTo(0, 0);
}

function unfinished() {
  const work = storage.read(rater);
  return study.items.flatMap(({ id }, index) => (task.isFinished(work, id) ? [] : [index + 1]));
}

// Adds the time since the last call to the item on screen. Time in another tab doesn't count.
function countTime() {
  if (rater && current < END && timedFrom !== null) {
    const [id, spent] = [currentId(), Math.max(0, Date.now() - timedFrom)];
    storage.change(rater, ({ seconds }) => (seconds[id] = Math.round(1000 * (seconds[id] ?? 0) + spent) / 1000));
  }
  timedFrom = rater && !document.hidden ? Date.now() : null;
}

function go(place) {
  countTime();
  current = Math.max(1, Math.min(place, END));
  storage.visit = { rater, current };
  if (current < END) task.draw(study.items[current - 1]);
  show(current < END ? "rating" : "end");
  isRead = false;
  shownAt = Date.now();
  refresh();
  byId(current < END ? "item" : "end-save").focus({ preventScroll: true });
}

const viewBottom = () => Math.min(innerHeight, document.querySelector("footer").getBoundingClientRect().top);
const isEndInView = () => [...byId("item").children].every((part) => part.getBoundingClientRect().bottom <= viewBottom() + PADDING);

function refresh() {
  const left = unfinished();
  byId("progress").value = study.items.length - left.length;
  byId("rated").textContent = `${study.items.length - left.length} of ${study.items.length} rated`;
  byId("end-title").textContent = left.length ? `${left.length} left to rate` : "All rated. Thank you!";
  byId("resume").textContent = left.length ? `Go to item ${left[0]}` : "Look through them again";
  const work = storage.read(rater);
  byId("code").hidden = left.length > 0 || !isSaved(work);
  byId("outdated").hidden = !work.inFile || isSaved(work);
  if (current === END) return;
  byId("place").textContent = `Item ${current}${left.includes(current) ? "" : " ✓"}`;
  byId("back").disabled = current === 1;
  task.refresh(work, currentId());
  isRead ||= isEndInView();
  if (!isRead) {
    byId("next-label").textContent = "More below ↓";
    byId("next").disabled = false;
  }
}

function change(edit) {
  storage.change(rater, (work) => edit(work, currentId()));
  notify("");
  refresh();
}

function next() {
  if (isRead) {
    task.confirm();
    return go(current + 1);
  }
  scrollBy(0, 0.8 * (viewBottom() - document.querySelector("header").offsetHeight));
  shownAt = Date.now();
  refresh();
}

function onKey(event) {
  const isShortcut = event.ctrlKey || event.metaKey || event.altKey;
  if (rater === null || isShortcut || document.querySelector("dialog[open]")) return;
  // By position, since some layouts need Shift for digits.
  const key = event.code.match(/^Digit(\d)$/)?.[1] ?? event.key;
  if (key === "Enter") {
    // A held or doubled Enter would finish an item that nobody has read.
    if (event.repeat || (shownAt !== null && Date.now() - shownAt < DOUBLE_PRESS)) return event.preventDefault();
    // Enter presses a focused button, but never undoes a mark.
    if (event.target.closest("button:not([aria-pressed=true])")) return;
  }
  shownAt = null;
  const moves = {
    ArrowLeft: () => go(current - 1),
    ArrowRight: () => go(current + 1),
    Enter: current < END && (() => byId("next").click()),
  };
  const action = moves[key] ?? (current < END && task.actionOf(key));
  if (action) {
    event.preventDefault();
    // The keys take over from Tab, or the next Enter would press the button that Tab reached.
    byId("item").focus({ preventScroll: true });
    action();
  }
}

// The second half of a double click would land on a screen that nobody has read.
function onClick(event) {
  if (event.detail > 1 && shownAt !== null && !event.target.closest("#back, #skip")) event.stopPropagation();
  else shownAt = null;
}

byId("next").onclick = next;
byId("back").onclick = () => go(current - 1);
byId("skip").onclick = () => go(current + 1);
byId("resume").onclick = () => go(unfinished()[0] ?? 1);
byId("zoom").onclick = () => byId("zoom").close();
byId("show-help").onclick = () => {
  byId("help-text").replaceChildren(...byId("instructions").cloneNode(true).childNodes);
  byId("help").showModal();
};
byId("help").onclick = ({ target }) => ["help", "close-help"].includes(target.id) && byId("help").close();
new ResizeObserver(([{ target }]) => document.documentElement.style.setProperty("--header", `${target.offsetHeight}px`))
  .observe(document.querySelector("header"));
addEventListener("keydown", onKey);
addEventListener("click", onClick, { capture: true });
// A clicked button takes no focus, so that Enter still moves on.
addEventListener("mousedown", (event) => rater && event.target.closest("button") && event.preventDefault());
addEventListener("storage", () => rater && refresh());
for (const name of ["scroll", "resize"]) addEventListener(name, () => rater && !isRead && refresh());
document.addEventListener("visibilitychange", countTime);
