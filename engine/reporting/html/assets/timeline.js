// The timeline. Its x axis is in microseconds, and its y axis in pixels from the top.

const MOST_ARROWS = 200;

class TimelineChart {
  margin = { l: 0, r: 12, t: 0, b: 4 };
  narrowest = 0.01;

  constructor(runs, page) {
    const end = largest(runs.map((run) => run.end)) / 1000 || 1;
    Object.assign(this, { runs, page, whole: [0, end * 1.005] });
  }

  /** From the top: for each run its title, then each device's layers, streams and links, then each device's levels. */
  arrange() {
    const shown = this.runs.map((run) => run.shown(this.page.shows("links"))), lanes = shown.flat().filter((row) => row.tasks).length;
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
        if (top > first && (row.device !== last.device || !row.times !== !last.times)) add({ rule: true }, 7);
        add(Object.assign(row, { run }), row.tasks ? laneHeight : row.bands ? 16 : levelHeight);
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
      else if (row.bands) this.drawBands(sketch, row, seen);
      else if (row.rule) sketch.line(0, "rules", { color: GREY, width: 1 }, view.range, [row.y + 3, row.y + 3]);
      else {
        const place = { xref: "paper", x: 0, xanchor: "left", y: row.y + 16, showarrow: false };
        annotations.push({ ...place, text: `<b>${plain(row.run.title)}</b>`, font: { color: INK, size: 12 } });
      }
    }
    const hidden = this.runs.reduce((sum, run) => sum + this.drawOverlays(sketch, run, seen), 0);
    this.drawSelection(sketch, seen);
    byId("timeline-note").textContent = hidden ? `Zoom in to see ${number(hidden)} arrows.` : "";
    const named = this.rows.filter((row) => row.title);
    return {
      traces: sketch.done(), annotations, height: height + this.margin.t + this.margin.b,
      xaxis: { range: [...view.range], tickvals: this.drawAxis(view), showticklabels: false, gridcolor: GRID, zeroline: false },
      yaxis: {
        range: [height, 0], fixedrange: true, showgrid: false, zeroline: false, tickfont: { size: LABEL_PX }, ticklabelstandoff: 6,
        tickvals: named.map((row) => row.y + row.height / 2), ticktext: named.map((row) => plain(fitted(row.title, 208))),
      },
    };
  }

  /** The times stand outside the plot, so that they stay in sight while it scrolls. Returns them. */
  drawAxis({ range: [from, to], unit }) {
    const power = 10 ** Math.floor(Math.log10(90 * unit)), step = [1, 2, 5, 10].find((each) => each * power >= 90 * unit) * power;
    const ticks = [];
    for (let at = Math.ceil(from / step); at * step <= to; at++) ticks.push(at * step);
    byId("axis").replaceChildren(...ticks.filter((tick) => (to - tick) / unit > 22).map((tick) => {
      const label = element("span", us(Math.abs(tick) * 1000));
      label.style.left = `${this.margin.l + (tick - from) / unit}px`;
      return label;
    }));
    return ticks;
  }

  drawBands(sketch, { bands, y, height }, { from, to, pixel, x }) {
    for (const { layer, start, finish } of bands) {
      const left = Math.max(start, from), right = Math.min(finish, to), room = (right - left) / pixel - 4;
      if (room < -2) continue;
      sketch.box(1, FADED, x(left), x(right - pixel), y + 1, y + height - 1);
      const label = room > 5 && [layer, layer.split("/").at(-1), layer.match(/\d+[a-z]?$/i)?.[0] ?? ""].find((text) => ruler.measureText(text).width <= room);
      sketch.label((left + right) / 2000, y + height / 2, label);
    }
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
      const task = tasks[at], start = run.start[task], finish = run.finish(task), ready = run.ready(task);
      if (!lane.link && ready - run.freeAt[task] > pixel && run.explains) paint("wait", run.freeAt[task], ready);
      if (start - ready > pixel / 2) paint("queue", ready, start);
      if (start > to) break;
      paint(this.page.matches(run, task) ? "bar" : "faded", start, finish);
      if (critical && run.onPath.has(task)) paint("critical", start, finish);
      const left = Math.max(start, from), right = Math.min(finish, to), room = (right - left) / pixel - 6;
      if (room > 8) sketch.label((left + right) / 2000, middle, run.label(task, room));
    }
    for (const [kind, last] of open) close(kind, last);
  }

  /** Each pixel shows the mean of its stretch of time, over a paler peak. A mark above says that a pool was full in it. */
  drawLevel(sketch, { times, values, top, y, height, kind }, { from, to, pixel }) {
    const floor = y + height - 2, at = (value) => floor - (value / top) * (height - 7), full = [];
    const outlines = [0, 1].map(() => ({ xs: [from / 1000], ys: [floor] }));
    let next = firstWhere(times.length, (each) => times[each] > from);
    for (let left = from; left < to; left += pixel) {
      let level = values[next - 1] ?? 0, peak = level, area = 0, since = left;
      for (; times[next] < left + pixel; next++) {
        area += level * (times[next] - since);
        [since, level] = [times[next], values[next]];
        peak = Math.max(peak, level);
      }
      if (kind === "pool" && peak >= top) {
        if (left - (full.at(-1)?.[1] ?? -Infinity) < pixel / 2) full.at(-1)[1] = left + pixel;
        else full.push([left, left + pixel]);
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
    for (const [left, right] of full) sketch.line(4, "full", { color: FULL, width: 3 }, [left / 1000, right / 1000], [at(top) - 1, at(top) - 1]);
    if (kind === "pool") sketch.line(3, "capacity", { color: SOFT, width: 1, dash: "dot" }, ends, [at(top), at(top)]);
  }

  /** Arrows and the run's end. Returns how many arrows were too many to draw. */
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
    return wanted && !all ? count : 0;
  }

  /** Frames the selected op in every run and joins the frames; dotted ones mark its cause, or a pool's holders. */
  drawSelection(sketch, { x }) {
    const frame = (name, line, run, task) => {
      const { y, height } = run.rowOf[task];
      sketch.frame(8, name, line, x(run.start[task]), x(run.finish(task)), y + 1, y + height - 3);
    };
    const dotted = { color: CAUSE, width: 2.5, dash: "3px,2px" }, { level, ns } = this.page.selected ?? {};
    if (level && this.rows.includes(level)) {
      sketch.line(8, "selected", { color: ACCENT, width: 1.5 }, [x(ns), x(ns)], [level.run.extent[0], level.y + level.height]);
      for (const [task] of level.run.holders(level.device, level.pool, ns)) frame("cause", dotted, level.run, task);
    }
    const places = this.page.places;
    for (const { run, task } of places) {
      frame("selected", { color: ACCENT, width: 2.5 }, run, task);
      const by = run.causeOf(task)?.by ?? -1;
      if (by >= 0) frame("cause", dotted, run, by);
    }
    if (places.length < 2) return;
    const middles = places.map(({ run, task }) => run.rowOf[task].y + run.rowOf[task].height / 2);
    sketch.line(8, "same op", { color: ACCENT, width: 1, dash: "dot" }, places.map(({ run, task }) => run.start[task] / 1000), middles);
  }

  /** What lies at a point: a level, a layer, or a task with the `part` of its wait that is there. */
  pick(view, x, y) {
    const row = this.rows.find((each) => y >= each.y && y < each.y + each.height), ns = x * 1000, near = view.unit * 3000;
    if (!row || x < view.range[0] || x > view.range[1]) return null;
    if (row.times) return { level: row, ns: Math.round(ns) };
    const band = row.bands?.find(({ start, finish }) => start <= ns && ns < finish);
    if (!row.tasks) return band ? { band } : null;
    const { run, tasks } = row;
    let best = null, least = near;
    for (let at = firstWhere(tasks.length, (each) => row.reach[each] >= ns - near); run.start[tasks[at]] <= ns + near; at++) {
      const task = tasks[at], distance = Math.max(run.start[task] - ns, ns - run.finish(task), 0);
      if (distance < least) [best, least] = [{ run, task }, distance];
    }
    const task = tasks[firstWhere(tasks.length, (each) => run.start[tasks[each]] > ns)];
    if (best || row.link || task === undefined || !run.explains) return best;
    return { run, task, part: ns < run.ready(task) ? "wait" : "queue" };
  }

  /** What an arrow key leads to: the next task or level of the row, or what the next row has at the same time. */
  neighbour(view, key) {
    const rows = this.rows.filter((row) => row.tasks?.length || row.pool !== undefined), hit = this.page.selected;
    const row = hit && (hit.level ?? hit.run.rowOf[hit.task]), step = key === "ArrowRight" || key === "ArrowDown" ? 1 : -1;
    const at = (other, ns) => {
      if (!other?.tasks) return other && { level: other, ns };
      const { run, tasks } = other, first = firstWhere(tasks.length, (each) => other.reach[each] > ns || run.start[tasks[each]] >= ns);
      return { run, task: tasks[Math.min(first, tasks.length - 1)] };
    };
    if (!rows.includes(row)) return at(rows[0], view.range[0] * 1000);
    if (key === "ArrowUp" || key === "ArrowDown") return at(rows[rows.indexOf(row) + step], hit.ns ?? hit.run.start[hit.task]);
    const next = row.tasks ? row.tasks[row.tasks.indexOf(hit.task) + step]
      : row.times[firstWhere(row.times.length, (each) => row.times[each] > hit.ns) - 1 + step];
    return next === undefined ? null : row.tasks ? { run: row.run, task: next } : { level: row, ns: next };
  }

  details(hit) { return detailsOf(hit); }

  click(hit) {
    if (hit?.band) this.page.timeline.show([hit.band.start / 1000, hit.band.finish / 1000]);
    else this.page.select(hit?.run ? { run: hit.run, task: hit.task } : hit, "timeline");
  }
}
