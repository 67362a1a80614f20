// The first screen: consent, and who the rater is.
const tidyName = (name) => name.trim().replace(/\s+/g, " ");
const query = new URLSearchParams(location.search);
// Prolific and Mechanical Turk put their own ids in the address. A template that was not filled in,
// as in a preview of the task, names nobody.
const isName = (value) => value?.trim() && !/[{}%$<>[\]]/.test(value);
const addressed = tidyName(["rater", "PROLIFIC_PID", "workerId"].map((name) => query.get(name)).find(isName) ?? "");
let known = addressed; // whose work opens without a question

function welcome() {
  countTime();
  known = rater ?? addressed;
  rater = storage.visit = null;
  byId("sign-in").reset();
  Object.assign(byId("name"), { value: known, readOnly: Boolean(addressed) });
  byId("taken").hidden = byId("load-fault").hidden = true;
  show("welcome");
  byId("name").focus({ preventScroll: true });
  byId("name").select();
}

function signIn(name, place) {
  rater = name;
  timedFrom = null;
  byId("leave").textContent = `Rater: ${rater}`;
  go(place ?? unfinished()[0] ?? END);
}

function start(isConfirmed) {
  const name = tidyName(byId("name").value);
  const begun = Object.keys(storage.read(name).ratings).length;
  if (begun && !isConfirmed && storage.keyOf(name) !== storage.keyOf(known)) {
    byId("taken-by").textContent = `“${name}” has worked on ${counted(begun, "item")} in this browser.`;
    byId("taken").hidden = false;
    return byId("taken").scrollIntoView({ block: "nearest" });
  }
  if (byId("consent")) storage.change(name, (work) => (work.consent ??= new Date().toISOString()));
  signIn(name);
}

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  start(false);
};
byId("take").onclick = () => byId("sign-in").reportValidity() && start(true);
byId("name").oninput = () => (byId("taken").hidden = true);
byId("leave").onclick = welcome;

const visit = storage.visit;
if (visit?.rater && storage.keyOf(visit.rater) === storage.keyOf(addressed || visit.rater)) signIn(visit.rater, visit.current);
else welcome();
