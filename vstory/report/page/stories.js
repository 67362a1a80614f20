// The story browser: filtering, sorting and paging. Only one page is ever in the document.
const PAGE = 8;
const OUTCOMES = { wins: 1, ties: 0, losses: -1 };

// A run is never compared with itself.
function chooseOpponent() {
  const options = [...(byId("other")?.options ?? [])];
  for (const option of options) option.disabled = option.value === byId("run").value;
  if (options.some((option) => option.selected && option.disabled)) {
    byId("other").value = data.systems.find((name) => name !== byId("run").value);
  }
}

function readView() {
  chooseOpponent();
  const value = (id) => byId(id)?.value ?? "";
  const metric = data.metrics.find(({ name }) => name === value("metric"));
  const [run, other] = ["run", "other"].map((id) => data.systems.indexOf(value(id)));
  const score = (sequence, system = run) => sequence.stories[system]?.scores[metric?.name] ?? NaN;
  const direction = metric?.lowerIsBetter ? -1 : 1;
  return {
    ...Object.fromEntries(["sort", "errors", "min", "max", "outcome"].map((id) => [id, value(id)])),
    systems: ticks.flatMap((tick, system) => (tick.checked ? system : [])),
    pattern: searchPattern(value("search")),
    metric,
    run,
    other,
    shownScore: (sequence) => Number(score(sequence).toFixed(metric.decimals)),
    merit: (sequence) => direction * score(sequence),
    gain: (sequence) => direction * (score(sequence) - score(sequence, other)),
  };
}

function hasErrors(sequence, { run, errors: wanted }) {
  const errors = errorsIn(sequence, sequence.stories[run]);
  if (!errors) return false;
  if (wanted === "names") return sequence.stories[run].againstNames.length > 0;
  return { any: errors.length > 0, none: !errors.length }[wanted] ?? errors.includes(wanted);
}

function passes(sequence, view) {
  return (
    (!view.min || view.shownScore(sequence) >= +view.min) &&
    (!view.max || view.shownScore(sequence) <= +view.max) &&
    (!view.errors || hasErrors(sequence, view)) &&
    (!view.pattern || matches(sequence, view))
  );
}

function sorted(sequences, { sort, merit, gain }) {
  const rank = { worst: merit, best: (s) => -merit(s), gap: (s) => -Math.abs(gain(s)) }[sort];
  if (!rank) return sequences;
  const scored = sequences.filter((sequence) => !Number.isNaN(rank(sequence)));
  const unscored = sequences.filter((sequence) => Number.isNaN(rank(sequence)));
  return [...scored.sort((a, b) => rank(a) - rank(b)), ...unscored];
}

// Show how often the run wins, ties and loses, and keep the outcome that is asked for.
function withOutcome(sequences, view) {
  if (!byId("outcome")) return sequences;
  const having = (outcome) => sequences.filter((s) => Math.sign(view.gain(s)) === OUTCOMES[outcome]);
  const [wins, ties, losses] = Object.keys(OUTCOMES).map((outcome) => having(outcome).length);
  const [run, other] = [data.systems[view.run], data.systems[view.other]];
  byId("tally").value =
    wins + ties + losses
      ? `${run} wins ${wins}, ties ${ties} and loses ${losses} against ${other}.`
      : `No sequence here has this score for both ${run} and ${other}.`;
  return view.outcome ? having(view.outcome) : sequences;
}

function showStories() {
  const [view, story] = [readView(), address().get("story")];
  const filtered = withOutcome(data.sequences.filter((sequence) => passes(sequence, view)), view);
  const found = story ? data.sequences.filter(({ id }) => id === story) : sorted(filtered, view);
  const pages = Math.max(1, Math.ceil(found.length / PAGE));
  const page = Math.min(Math.max(1, parseInt(address().get("page")) || 1), pages);
  const shown = found.slice((page - 1) * PAGE, page * PAGE);
  byId("list").replaceChildren(...shown.map((sequence) => card(sequence, view)));

  const range = `${(page - 1) * PAGE + 1} to ${(page - 1) * PAGE + shown.length} of ${found.length}`;
  const among = found.length < data.sequences.length ? ` that match, among ${data.sequences.length}` : "";
  const count = story ? `Sequence ${story} alone.` : `Sequences ${range}${among}`;
  byId("count").textContent = found.length ? count : "No sequence matches.";
  Object.assign(byId("all"), { hidden: !story, href: linkTo("stories", { story: null }) });
  Object.assign(byId("page"), { value: page, max: pages });
  byId("last-page").textContent = pages;
  byId("previous").disabled = page === 1;
  byId("next").disabled = page === pages;
  byId("jump").hidden = byId("pages").hidden = pages === 1;
}
