// Each rater's work, in the browser's storage where it works, and in memory where it does not.
const storage = {
  failed: false,
  memory: new Map(),
  keyOf: (rater) => `ratings ${study.id} ${study.batch} ${rater.normalize("NFKC").toLowerCase()}`,

  // Read anew each time, so that two tabs add to each other's work.
  read(rater) {
    const key = this.keyOf(rater);
    if (!this.failed || !this.memory.has(key)) {
      const kept = this.attempt(() => JSON.parse(localStorage.getItem(key)));
      if (kept?.ratings) this.memory.set(key, kept);
    }
    return this.memory.get(key) ?? { ratings: {}, unfinished: [], changed: {}, seconds: {} };
  },

  change(rater, edit) {
    const work = this.read(rater);
    edit(work);
    this.memory.set(this.keyOf(rater), work);
    this.attempt(() => localStorage.setItem(this.keyOf(rater), JSON.stringify(work)));
  },

  // Per tab: a reload carries on, but whoever opens the page next is asked for a name.
  get visit() {
    return this.attempt(() => JSON.parse(sessionStorage.getItem(`visit ${study.id} ${study.batch}`)));
  },

  set visit(visit) {
    this.attempt(() => sessionStorage.setItem(`visit ${study.id} ${study.batch}`, JSON.stringify(visit)));
  },

  attempt(action) {
    try {
      return action();
    } catch {
      this.failed = true;
      byId("no-storage").hidden = false;
      return null;
    }
  },
};

// Each answer notes when it was given, so that the later of two copies can be told. A correction
// is later than what it corrects, even on a device whose clock is behind.
function setAnswer({ ratings, changed }, id, name, answer) {
  (ratings[id] ??= {})[name] = answer;
  (changed[id] ??= {})[name] = Math.max(Date.now(), (changed[id][name] ?? 0) + 1);
}
