/** What the charts share: the search, the selection and the switches. The browser's history keeps them. */
class Page {
  query = "";
  /** `{ run, task }`, `{ level, ns }` or null. */
  selected = null;
  found = [];
  controls = [...document.querySelectorAll("[type=checkbox], select, #search")];

  constructor(data) {
    this.runs = data.runs.map((run, number) => new Run(run, data.graphs[run.graph], number));
    this.lags = data.lags ?? [];
    byId("show-links").parentElement.hidden = !this.runs.some((run) => run.fansOut);
    const [first] = this.runs, inLine = first?.devices.length > 1 && first.lanes.every((lane) => !lane.stream);
    if (inLine && byId("show-pool")) byId("show-pool").checked = false; // With one stream a device, nothing competes.
    this.timeline = new Viewport("timeline", new TimelineChart(this.runs, this));
    if (data.drawing) {
      const chart = new GraphChart(data.drawing, this.runs[0], this);
      byId("colour-by").value = this.runs[0].devices.length > 1 ? "device" : "stream";
      this.graph = new Viewport("graph", chart, chart.opening);
    }
    for (const control of this.controls) control.onchange = () => this.changed(control);
    byId("search").oninput = () => this.search(byId("search").value);
    byId("next").onclick = () => this.step(1);
    byId("previous").onclick = () => this.step(-1);
    this.timeline.onmove = () => this.saveSoon();
    addEventListener("popstate", ({ state }) => (state ? this.restore(state) : this.save()));
    if (history.state) this.restore(history.state);
    else this.showLag();
  }

  shows(what) { return byId(`show-${what}`).checked; }

  matches(run, task) { return !this.query || run.hits.has(task); }

  /** The selected op in any run of the same graph. Transfers differ from plan to plan. */
  selectedIn(run) {
    if (!this.selected?.run) return undefined;
    const { run: own, task } = this.selected, same = run === own || (run.graph === own.graph && task < run.types.length);
    return same && run.laneOf[task] ? task : undefined;
  }

  /** The selected op in each run that has it. */
  get places() { return this.runs.map((run) => ({ run, task: this.selectedIn(run) })).filter(({ task }) => task !== undefined); }

  /** Where the selection lies on the timeline's axis, if that is in the window. */
  get selectedTime() {
    const hit = this.selected, time = hit && (hit.ns ?? hit.run.start[hit.task]) / 1000, [from, to] = this.timeline.range;
    return hit && time >= from && time <= to ? time : undefined;
  }

  changed(control) {
    if (control.id === "behind") this.showLag();
    else if (control.id !== "search") this.redraw();
    this.saveSoon();
  }

  showLag() {
    if (!this.lags.length) return;
    const chosen = +byId("behind").value, lag = this.lags[chosen], box = byId("lag");
    document.querySelectorAll(".difference").forEach((part, at) => (part.hidden = at !== chosen));
    drawLag(lag);
    box.removeAllListeners?.("plotly_click");
    box.on?.("plotly_click", ({ points }) => this.follow({ run: this.runs[lag.run], task: lag.ops[points[0].pointIndex] }, true));
  }

  search(text) {
    const query = (this.query = text.trim().toLowerCase());
    for (const run of this.runs) {
      const has = (task) => [run.names[task], run.types[task]].some((field) => field?.toLowerCase().includes(query));
      run.hits = new Set(query ? [...run.names.keys()].filter(has) : []);
    }
    const run = this.runs.find((each) => each.hits.size), exact = (task) => run.names[task].toLowerCase() === query;
    const tasks = run ? [...run.hits].filter((task) => run.laneOf[task]) : [];
    this.found = tasks.sort((a, b) => exact(b) - exact(a) || run.start[a] - run.start[b]).map((task) => ({ run, task }));
    this.at = null;
    byId("found").textContent = query ? `${number(tasks.length)} ${tasks.length === 1 ? "match" : "matches"}` : "";
    this.redraw();
    this.saveSoon();
  }

  step(by) {
    const count = this.found.length;
    if (!count) return;
    this.at = ((this.at ?? (by > 0 ? -1 : 0)) + by + count) % count;
    byId("found").textContent = `${number(this.at + 1)} of ${number(count)}`;
    this.select(this.found[this.at], "search");
  }

  /** Goes to a named op. Back returns to the one before. */
  follow(hit, withFocus) {
    this.save();
    history.pushState(history.state, "");
    this.select(hit, "link");
    if (withFocus) this.focusPanel();
  }

  /** Puts the focus on the cause, so that Enter walks the chain. */
  focusPanel() { (byId("selected").querySelector("a.cause") ?? byId("selected")).focus({ preventScroll: true }); }

  /** The charts other than the one that was clicked move to the selection. */
  select(hit, origin = "history") {
    this.selected = hit;
    byId("selected").hidden = !hit;
    byId("hint").hidden = !!hit;
    if (hit) describe(byId("selected"), { ...detailsOf(hit), more: acrossRuns(this.places) }, true);
    if (hit && origin !== "history") {
      this.moveTimeline(hit, origin);
      if (origin !== "graph") this.moveGraph(hit);
      if (!origin.startsWith("graph")) this.reveal(hit.level ?? hit.run.rowOf[hit.task]);
    }
    this.redraw();
    this.saveSoon();
  }

  /** Keeps the window while it shows the op well enough, in every run. */
  moveTimeline({ run, task, ns }, origin) {
    const view = this.timeline, places = this.places, [from, to] = view.range;
    const first = (ns ?? -largest(places.map((at) => -at.run.start[at.task]), -Infinity)) / 1000;
    const last = (ns ?? largest(places.map((at) => at.run.finish(at.task)))) / 1000, length = run ? run.duration[task] / 1000 : 0;
    const keepsZoom = origin.startsWith("timeline") || !length || (origin === "link" && length > 20 * view.unit);
    if (keepsZoom && last >= from && first <= to && (places.length < 2 || (first >= from && last <= to))) return;
    const span = Math.max(keepsZoom ? view.span : 8 * length, places.length > 1 ? 1.3 * (last - first) : 0);
    view.show(around((first + last) / 2, span));
  }

  moveGraph({ run, task }) {
    if (!this.graph || !(task < run?.types.length)) return;
    const { chart } = this.graph, [from, to] = chart.opening, crowded = chart.x.filter((x) => x === chart.x[task]).length > 28;
    this.graph.show(around(chart.x[task], to - from), crowded ? around(chart.y[task], 20).reverse() : null);
  }

  /** Scrolls a row of the timeline out from under the axis, or from under the panel where that lies at the bottom. */
  reveal({ y, height }) {
    const plot = this.timeline.plot.getBoundingClientRect(), panel = byId("panel").getBoundingClientRect();
    const top = byId("timeline-head").offsetHeight, bottom = innerHeight - (panel.left < plot.right ? panel.height : 0);
    const isCut = panel.left >= plot.right && panel.bottom > innerHeight;
    if (plot.top + y >= top && plot.top + y + height <= bottom && !isCut) return;
    scrollBy(0, Math.max(byId("when").getBoundingClientRect().top - 8, plot.top + y + height + 40 - bottom));
  }

  /** Browsers limit how often a page may write to the history. */
  saveSoon() { this.saving ??= setTimeout(() => this.save(), 100); }

  save() {
    this.saving = clearTimeout(this.saving);
    const { run, task, level, ns } = this.selected ?? {};
    history.replaceState({
      controls: Object.fromEntries(this.controls.map((control) => [control.id, control[fieldOf(control)]])),
      selected: level ? { run: level.run.number, level: level.run.levels.indexOf(level), ns } : run && { run: run.number, task },
      range: this.timeline.range,
    }, "");
  }

  /** The file may have been written anew since, so the selection is looked up before it is trusted. */
  restore({ controls, selected, range }) {
    for (const control of this.controls) {
      control[fieldOf(control)] = controls[control.id] ?? control[fieldOf(control)];
      if (control.selectedIndex < 0) control.selectedIndex = 0;
    }
    const run = this.runs[selected?.run], level = run?.levels[selected.level], hadFocus = byId("selected").contains(document.activeElement);
    this.search(byId("search").value);
    this.showLag();
    this.timeline.show(range);
    this.select(level ? { level, ns: selected.ns } : run?.laneOf[selected.task] ? { run, task: selected.task } : null);
    if (this.selected) this.moveGraph(this.selected);
    if (hadFocus) this.focusPanel();
  }

  redraw() {
    this.timeline.redraw();
    this.graph?.redraw();
  }
}

const around = (middle, span) => [middle - span / 2, middle + span / 2];
const fieldOf = (control) => (control.type === "checkbox" ? "checked" : "value");

{
  const data = JSON.parse(byId("data").textContent);
  if (data.runs) listenToKeys(new Page(data));
  if (data.charts) drawCharts(data.charts);
  if (data.sweeps) drawSweeps(data.sweeps);
  if (data.memory?.length) drawMemory(data.memory);
  if (data.ranking?.names.length) drawRanking(data.ranking);
}
