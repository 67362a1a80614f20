// Every control changes the address, and the page is then drawn from the address.
function draw() {
  setControls();
  for (const test of document.querySelectorAll("[data-against]")) {
    test.hidden = test.dataset.against !== byId("baseline").value;
  }
  showStories();
  separateNames();
  for (const link of document.querySelectorAll("nav a")) link.href = linkTo(link.dataset.section);
}

// The header stays on top of a wide page, and may take two lines.
function leaveRoomForHeader() {
  document.body.style.setProperty("--header", `${document.querySelector("header").offsetHeight}px`);
}

function drawAndScroll() {
  draw();
  leaveRoomForHeader();
  byId([...address()].find(([, value]) => !value)?.[0])?.scrollIntoView();
}

// A word that is typed letter by letter takes one step of the browser's history.
function go(link, typedIn = null) {
  const continues = typedIn && history.state === typedIn;
  history[continues ? "replaceState" : "pushState"](typedIn, "", link);
  draw();
}

function turnTo(page) {
  go(linkTo("stories", { page: page > 1 ? page : null }));
  leaveRoomForHeader();
  byId("status").scrollIntoView();
}

for (const control of [...fields, ...ticks]) {
  control.addEventListener("input", () => {
    if (control.validity.badInput) return; // half a number, such as "-"
    const change = changeOf(control);
    if (control.id === "baseline") return go(linkTo("scores", change));
    const typedIn = control.matches("input[id]") ? control.id : null;
    go(linkTo("stories", { ...change, page: null, story: null }), typedIn);
  });
}
for (const [id, step] of [["previous", -1], ["next", 1]]) {
  byId(id).addEventListener("click", () => {
    turnTo(+byId("page").value + step);
    byId("list").querySelector("a").focus({ preventScroll: true });
  });
}
byId("page").addEventListener("change", ({ target }) => turnTo(+target.value));
byId("enlarged").addEventListener("click", ({ target, currentTarget: dialog }) => {
  if (target === dialog || target.id === "close") dialog.close(); // the dialog itself is its backdrop
});
byId("enlarged").addEventListener("close", () => enlargedAt && history.back());
addEventListener("popstate", () => {
  const isSameView = enlargedAt === location.href;
  enlargedAt = null;
  byId("enlarged").close();
  if (!isSameView) drawAndScroll();
});
for (const sheet of document.querySelectorAll(".sheet")) {
  const hint = make("p", "note scroll-hint", "Scroll sideways for more →");
  sheet.before(hint);
  const observer = new ResizeObserver(() => requestAnimationFrame(() => (hint.hidden = sheet.scrollWidth <= sheet.clientWidth)));
  hint.hidden = sheet.scrollWidth <= sheet.clientWidth;
  for (const element of [sheet, sheet.firstElementChild]) observer.observe(element);
}
addEventListener("resize", separateNames);
addEventListener("pageshow", setControls); // browsers restore a control's old value on Back
drawAndScroll();
