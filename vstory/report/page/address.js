// The view lives in the address, as in #stories&sort=worst&page=2, and is drawn from it alone.
// A key without a value names the section to show. Other keys are mostly the controls' names.
const fields = [...document.querySelectorAll("[data-address]")];
const ticks = [...byId("systems").querySelectorAll("input")];
const defaults = new Map(fields.map((field) => [field, field.value]));
const address = () => new URLSearchParams(location.hash.slice(1));

// The current address with `changes`, each a value, a list of values, or null for none.
function linkTo(section, changes = {}) {
  const kept = [...address()].filter(([key, value]) => value && !(key in changes));
  const added = Object.entries(changes).flatMap(([key, values]) =>
    [values ?? []].flat().map((value) => [key, value]),
  );
  return `#${[section, `${new URLSearchParams([...kept, ...added])}`].filter(Boolean).join("&")}`;
}

function setControls() {
  const wanted = address();
  for (const [field, usual] of defaults) {
    const value = wanted.get(field.id) ?? usual;
    if (field.value !== value) field.value = value;
    if (field.selectedIndex < 0) field.value = usual; // the link is from a report with other runs
  }
  for (const tick of ticks) tick.checked = !wanted.getAll("hide").includes(tick.value);
}

function changeOf(control) {
  if (ticks.includes(control)) return { hide: ticks.filter((t) => !t.checked).map((t) => t.value) };
  return { [control.id]: control.value === defaults.get(control) ? null : control.value };
}
