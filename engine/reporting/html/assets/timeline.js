// The timeline. Its x axis is in microseconds, and its y axis in pixels from the top.

const CAUSES = {
  s: "it starts the path", d: "it follows its input", o: "it follows the order of the plan, with no data behind it",
  e: "it follows an event", c: "it waited for cores", t: "it follows a transfer or its producer", l: "it waited for the link",
  h: "it waited for the host to launch it", m: "as measured",
};
const MOST_ARROWS = 200;

/** One run of one plan, with the look-ups that drawing needs. */
class Run {
  constructor(run, graph) {
    Object.assign(this, run, { names: graph.names.concat(run.transfers), types: graph.types, laneOf: [], freeAt: [] });
    this.cause = new Map(run.critical.map((task, at) => [task, CAUSES[run.causes[at]]]));
    this.devices = [...new Set(run.lanes.map((lane) => lane.device))];
    const streams = new Map();
    for (const lane of this.lanes) {
      if (!lane.link) streams.set(lane.device, (lane.stream = streams.get(lane.device) ?? 0) + 1);
      // Tasks on a shared link may overlap, so each position keeps the latest finish so far.
      lane.tasks.sort((a, b) => this.start[a] - this.start[b]);
      let reach = 0;
      lane.reach = lane.tasks.map((task) => {
        this.laneOf[task] = lane;
        this.freeAt[task] = reach;
        return (reach = Math.max(reach, this.finish(task)));
      });
    }
    this.sendsOf = new Map(this.devices.map((device) => [device, this.allSends(device)]));
    this.waitsFor = new Map();
    for (const [from, to] of [...run.events, ...run.sends]) {
      if (!this.waitsFor.has(to)) this.waitsFor.set(to, []);
      this.waitsFor.get(to).push(from);
    }
  }

  /** One lane for all of a device's links. */
  allSends(device) {
    const links = this.lanes.filter((lane) => lane.link && lane.device === device);
    const tasks = links.flatMap((lane) => lane.tasks).sort((a, b) => this.start[a] - this.start[b]);
    let latest = 0;
    const reach = tasks.map((task) => (latest = Math.max(latest, this.finish(task))));
    return links.length > 1 ? [{ title: `sends to ${links.length} devices`, device, link: true, tasks, reach }] : links;
  }

  /** The lanes to draw. `rowOf` then tells which of them has a task. */
  shown(eachLink) {
    const own = (device) => this.lanes.filter((lane) => lane.device === device && (eachLink || !lane.link));
    const lanes = this.devices.flatMap((device) => [...own(device), ...(eachLink ? [] : this.sendsOf.get(device))]);
    this.rowOf = [...this.laneOf];
    for (const lane of lanes) if (lane.link) for (const task of lane.tasks) this.rowOf[task] = lane;
    return lanes;
  }

  get fansOut() { return [...this.sendsOf.values()].flat().length < this.lanes.filter((lane) => lane.link).length; }

  finish(task) { return this.start[task] + this.duration[task]; }

  colourOf(lane, by = this.devices.length > 1 ? "device" : "stream") {
    return lane.link ? GREY : colour(by === "device" ? lane.device : lane.stream);
  }

  details(task) {
    const lane = this.laneOf[task], queued = this.queued[task] ?? 0, idle = this.start[task] - queued - this.freeAt[task];
    const awaited = (this.waitsFor.get(task) ?? []).map((other) => this.names[other]);
    const more = awaited.length > 4 ? ` and ${awaited.length - 4} more` : "";
    const facts = [
      ["run", this.title], ["type", this.types[task]], ["on", lane.title], ["duration", us(this.duration[task])],
      [this.measured ? "measured" : "simulated", `${us(this.start[task])} to ${us(this.finish(task))}`],
      ["holds", this.demands[this.demandOf[task]]], ["waits for", awaited.slice(0, 4).join(", ") + more],
      ["idle before", idle > 0 && us(idle)], ["queued for cores", queued && us(queued)], ["critical path", this.cause.get(task)],
    ];
    return { title: this.names[task], facts };
  }
}

class TimelineChart {
  margin = { l: 0, r: 12, t: 26, b: 4 };
  narrowest = 0.01;

  constructor(runs, page) {
    const end = largest(runs.map((run) => run.end)) / 1000 || 1;
    Object.assign(this, { runs, page, whole: [0, end * 1.005] });
  }

  /** From the top: for each run its title, then each device's streams and links, then each device's levels. */
  arrange() {
    const shown = this.runs.map((run) => run.shown(this.page.shows("links"))), lanes = shown.flat().length;
    const [laneHeight, levelHeight] = lanes <= 10 ? [38, 42] : lanes <= 24 ? [28, 22] : [20, 20];
    let top = 4;
    this.rows = [];
    const add = (row, height) => {
      this.rows.push(Object.assign(row, { y: top, height }));
      top += height;
    };
    for (const [at, run] of this.runs.entries()) {
      if (run.title) add({ run, heading: true }, 28);
      const first = top;
      const levels = run.levels.filter((level) => this.page.shows(level.kind)).sort((a, b) => a.device - b.device);
      for (const row of [...shown[at], ...levels]) {
        const last = this.rows.at(-1);
        if (top > first && (row.device !== last.device || !row.tasks !== !last.tasks)) add({ rule: true }, 7);
        add(Object.assign(row, { run }), row.tasks ? laneHeight : levelHeight);
      }
      run.extent = [first, top];
    }
    this.margin.l = Math.min(224, largest(this.rows.map((row) => ruler.measureText(row.title ?? "").width), 30) + 16);
    return Math.max(top + 4, 40);
  }

  figure(view) {
    const height = this.arrange(), sketch = new Sketch(), annotations = [];
    const seen = { from: view.range[0] * 1000, to: view.range[1] * 1000, pixel: view.unit * 1000 };
    // A shape that reaches far outside the window would be clipped inexactly.
    seen.x = (ns) => Math.min(Math.max(ns, seen.from - 9 * seen.pixel), seen.to + 9 * seen.pixel) / 1000;
    for (const row of this.rows) {
      if (row.tasks) this.drawLane(sketch, row, seen);
      else if (row.times) this.drawLevel(sketch, row, seen);
      else if (row.rule) sketch.line(0, "rules", { color: GREY, width: 1 }, view.range, [row.y + 3, row.y + 3]);
      else {
        const place = { xref: "paper", x: 0, xanchor: "left", y: row.y + 16, showarrow: false };
        annotations.push({ ...place, text: `<b>${plain(row.run.title)}</b>`, font: { color: INK, size: 12 } });
      }
    }
    const hidden = this.runs.reduce((sum, run) => sum + this.drawOverlays(sketch, run, seen), 0);
    byId("timeline-note").textContent = hidden ? `Zoom in to see ${number(hidden)} arrows.` : "";
    const named = this.rows.filter((row) => row.title);
    const time = { range: [...view.range], ticksuffix: " us", tickformat: ",~f", gridcolor: GRID, zeroline: false };
    return {
      traces: sketch.done(), annotations, height: height + this.margin.t + this.margin.b,
      xaxis: { ...time, side: "top" },
      yaxis: {
        range: [height, 0], fixedrange: true, showgrid: false, zeroline: false, tickfont: { size: LABEL_PX }, ticklabelstandoff: 6,
        tickvals: named.map((row) => row.y + row.height / 2), ticktext: named.map((row) => plain(fitted(row.title, 208))),
      },
    };
  }

  /** Neighbours too thin to tell apart are drawn as one bar, so the work is bounded by the pixels. */
  drawLane(sketch, lane, { from, to, pixel, x }) {
    const { run, tasks } = lane, top = lane.y + lane.height * 0.12, bottom = lane.y + lane.height * 0.78;
    const middle = (top + bottom) / 2, open = new Map(), critical = this.page.shows("critical");
    const styles = {
      wait: [1, GREY, middle - 1, middle + 1], queue: [2, QUEUE, middle - 3.5, middle + 3.5], faded: [3, FADED, top, bottom],
      bar: [4, run.colourOf(lane), top, bottom], critical: [5, INK, bottom, bottom + 2.5],
    };
    const close = (kind, [left, right]) => {
      const [layer, fill, upper, lower] = styles[kind], seam = kind !== "critical" && right - left > 3 * pixel ? pixel : 0;
      const least = kind === "bar" && this.page.query ? 2 * pixel : pixel;
      sketch.box(layer, fill, x(left), x(Math.max(right - seam, left + least)), upper, lower);
    };
    const paint = (kind, left, right) => {
      const last = open.get(kind), thin = right - left < 3 * pixel;
      if (last && last[2] && thin && left - last[1] < pixel) last[1] = Math.max(last[1], right);
      else {
        if (last) close(kind, last);
        open.set(kind, [left, right, thin]);
      }
    };
    for (let at = firstWhere(tasks.length, (each) => lane.reach[each] >= from); at < tasks.length; at++) {
      const task = tasks[at], start = run.start[task], finish = run.finish(task), ready = start - (run.queued[task] ?? 0);
      if (!lane.link && ready - run.freeAt[task] > pixel && run.waitsFor.has(task)) paint("wait", run.freeAt[task], ready);
      if (start - ready > pixel / 2) paint("queue", ready, start);
      if (start > to) break;
      paint(this.page.matches(run, task) ? "bar" : "faded", start, finish);
      if (critical && run.cause.has(task)) paint("critical", start, finish);
      const left = Math.max(start, from), right = Math.min(finish, to), room = (right - left) / pixel - 6;
      if (room > 8) sketch.label((left + right) / 2000, middle, fitted(run.names[task], room));
    }
    for (const [kind, last] of open) close(kind, last);
  }

  /** Each pixel shows the mean of its stretch of time, over a paler peak. */
  drawLevel(sketch, { times, values, top, y, height, kind }, { from, to, pixel }) {
    const floor = y + height - 2, at = (value) => floor - (value / top) * (height - 7);
    const outlines = [0, 1].map(() => ({ xs: [from / 1000], ys: [floor] }));
    let next = firstWhere(times.length, (each) => times[each] > from);
    for (let left = from; left < to; left += pixel) {
      let level = values[next - 1] ?? 0, peak = level, area = 0, since = left;
      for (; times[next] < left + pixel; next++) {
        area += level * (times[next] - since);
        [since, level] = [times[next], values[next]];
        peak = Math.max(peak, level);
      }
      [peak, since === left ? level : (area + level * (left + pixel - since)) / pixel].forEach((value, which) => {
        const { xs, ys } = outlines[which];
        if (at(value) === ys.at(-1)) return;
        xs.push(left / 1000, left / 1000);
        ys.push(ys.at(-1), at(value));
      });
    }
    const fills = kind === "pool" ? ["#d5dde8", "#8fa1b9"] : ["#e4dcec", "#b09cc6"], ends = [from / 1000, to / 1000];
    outlines.forEach(({ xs, ys }, which) => sketch.shape(1 + which, fills[which], [...xs, ends[1], ends[1]], [...ys, ys.at(-1), floor]));
    if (kind === "pool") sketch.line(3, "capacity", { color: SOFT, width: 1, dash: "dot" }, ends, [at(top), at(top)]);
  }

  /** Arrows, the run's end and the selection. Returns how many arrows were too many to draw. */
  drawOverlays(sketch, run, { from, to, pixel, x }) {
    const inside = (ns) => ns >= from && ns <= to, chosen = this.page.selectedIn(run);
    const visible = (pairs) => pairs.filter(([a, b]) => inside(run.finish(a)) || inside(run.start[b]));
    const kinds = [["events", ACCENT, "solid", visible(run.events)], ["transfers", SEND, "3px,3px", visible(run.sends)]];
    const count = kinds[0][3].length + kinds[1][3].length, wanted = this.page.shows("arrows"), all = wanted && count <= MOST_ARROWS;
    for (const [name, color, dash, pairs] of kinds) {
      for (const [a, b] of pairs.filter((pair) => all || pair.includes(chosen))) {
        const [first, second] = [run.rowOf[a], run.rowOf[b]], down = second.y > first.y;
        const xs = [run.finish(a) / 1000, run.start[b] / 1000];
        const ys = [first.y + first.height * (down ? 0.7 : 0.2), second.y + second.height * (down ? 0.2 : 0.7)];
        sketch.line(6, name, { color, dash, width: count > 60 ? 0.7 : 1.1 }, xs, ys);
        sketch.head(7, color, xs[0], ys[0], xs[1], ys[1], pixel / 1000, 1);
      }
    }
    if (inside(run.end)) sketch.line(6, "end", { color: SOFT, width: 1, dash: "dash" }, [x(run.end), x(run.end)], run.extent);
    if (chosen !== undefined) {
      const { y, height } = run.rowOf[chosen];
      sketch.frame(8, "selected", { color: ACCENT, width: 2.5 }, x(run.start[chosen]), x(run.finish(chosen)), y + 1, y + height - 3);
    }
    return wanted && !all ? count : 0;
  }

  pick(view, x, y) {
    const row = this.rows.find((each) => y >= each.y && y < each.y + each.height), ns = x * 1000, near = view.unit * 3000;
    if (!row || x < view.range[0] || x > view.range[1]) return null;
    if (row.times) return { level: row, ns };
    if (!row.tasks) return null;
    const { run, tasks } = row;
    let best = null, least = near;
    for (let at = firstWhere(tasks.length, (each) => row.reach[each] >= ns - near); run.start[tasks[at]] <= ns + near; at++) {
      const task = tasks[at], distance = Math.max(run.start[task] - (run.queued[task] ?? 0) - ns, ns - run.finish(task), 0);
      if (distance < least) [best, least] = [{ run, task }, distance];
    }
    return best;
  }

  details({ run, task, level, ns }) {
    if (run) return run.details(task);
    const value = level.values[firstWhere(level.times.length, (at) => level.times[at] > ns) - 1] ?? 0;
    const amount = level.kind === "pool" ? `${value} of ${level.top}` : bytes(value);
    return { title: level.title, facts: [["device", `${level.device}`], ["at", us(ns)], ["simulated", amount]] };
  }

  click(hit) { this.page.select(hit?.run ? hit : null, "timeline"); }
}
