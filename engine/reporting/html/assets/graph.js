// The graph, in layers from left to right. Ops are labelled boxes where there is room, and dots where there is not.

const MOST_EDGES = 2500;

class GraphChart {
  margin = { l: 4, r: 4, t: 4, b: 4 };
  narrowest = 3;

  constructor({ x, y, edges }, run, page) {
    Object.assign(this, { x, y, edges, run, page, whole: [-0.6, largest(x) + 0.6], drawn: [] });
    const tall = largest(y) + largest(y.map((each) => -each));
    this.height = Math.min(560, Math.max(150, 40 * (tall + 2)));
  }

  /** Small graphs open whole, and deep ones on as many layers as can be read. */
  get opening() { return this.whole[1] <= 16 ? this.whole : [-0.6, 9.6]; }

  figure(view) {
    const { x, y, run, page } = this, [from, to] = view.range, sketch = new Sketch(), by = byId("colour-by").value;
    const ops = [...x.keys()].filter((op) => x[op] > from - 0.5 && x[op] < to + 0.5);
    const heights = ops.length ? ops.map((op) => y[op]) : [0];
    const rows = view.rows ?? [largest(heights, -Infinity) + 1, -largest(heights.map((each) => -each), -Infinity) - 1];
    const xUnit = view.unit, yUnit = (rows[0] - rows[1]) / (this.height - 8), chosen = page.selectedIn(run);
    const wide = Math.max(2 * xUnit, Math.min(0.4, 90 * xUnit)), high = Math.max(2.5 * yUnit, Math.min(0.36, 12 * yUnit, (wide / xUnit) * yUnit));
    const roomy = wide > 8 * xUnit && high > 5 * yUnit, taken = new Set();
    Object.assign(this, { rows, yUnit, wide, high, drawn: ops.filter((op) => y[op] < rows[0] + 1 && y[op] > rows[1] - 1) });
    for (const op of this.drawn) {
      const lit = page.matches(run, op), cell = `${Math.round(x[op] / xUnit / 3)} ${Math.round(y[op] / yUnit / 3)} ${lit}`;
      if (taken.has(cell)) continue;
      taken.add(cell);
      const box = [x[op] - wide, x[op] + wide, y[op] - high, y[op] + high];
      sketch.box(lit ? 4 : 3, lit ? run.colourOf(run.laneOf[op], by) : FADED, ...box);
      if (roomy && page.shows("critical") && run.onPath.has(op)) sketch.frame(5, "critical", { color: INK, width: 1.6 }, ...box);
      if (roomy) sketch.label(x[op], y[op], run.label(op, (2 * wide) / xUnit - 5));
    }
    if (chosen < x.length) {
      const [dx, dy] = [wide + 4 * xUnit, high + 4 * yUnit];
      sketch.frame(6, "selected", { color: ACCENT, width: 2.5 }, x[chosen] - dx, x[chosen] + dx, y[chosen] - dy, y[chosen] + dy);
    }
    const near = new Set(this.drawn), edges = this.edges.filter(([a, b]) => near.has(a) || near.has(b));
    const all = edges.length <= MOST_EDGES;
    for (const [a, b] of edges) if (all || a === chosen || b === chosen) this.drawEdge(sketch, a, b, roomy, xUnit);
    const part = ops.length < x.length ? `${number(this.drawn.length)} of ${number(x.length)} ops in view. ` : "";
    byId("graph-note").textContent = part + (all ? "" : `Zoom in to see ${number(edges.length)} edges.`);
    this.showColours(by);
    const axis = (range) => ({ range: [...range], visible: false });
    return { traces: sketch.done(), height: this.height, xaxis: axis(view.range), yaxis: axis(rows) };
  }

  /** An edge that skips layers bows, so that it does not seem to join the ops that it passes. */
  drawEdge(sketch, a, b, roomy, xUnit) {
    const { x, y, wide } = this, [first, second] = [this.run.laneOf[a], this.run.laneOf[b]];
    const [name, line] = first.device !== second.device ? ["transfers", { color: SEND, width: 1.3, dash: "4px,3px" }]
      : first !== second ? ["crossing", { color: ACCENT, width: roomy ? 1 : 0.3 }] : ["edges", { color: "#a5aebb", width: roomy ? 1 : 0.5 }];
    const skips = x[b] - x[a] > 1, steps = skips || (roomy && y[a] !== y[b]) ? 12 : 1, xs = [], ys = [];
    const bow = skips && Math.abs(y[a] - y[b]) < 1.5 ? (y[a] + y[b] > 0 ? 0.6 : -0.6) : 0;
    for (let step = 0; step <= steps; step++) {
      const share = step / steps;
      xs.push(x[a] + wide + (x[b] - x[a] - 2 * wide) * share);
      ys.push(y[a] + (y[b] - y[a]) * share * share * (3 - 2 * share) + bow * Math.sqrt(4 * share * (1 - share)));
    }
    sketch.line(name === "edges" ? 0 : 1, name, line, xs, ys);
    if (roomy) sketch.head(2, line.color, xs.at(-2), ys.at(-2), xs.at(-1), ys.at(-1), xUnit * 0.8, this.yUnit * 0.8);
  }

  showColours(by) {
    const numbers = [...new Set(this.run.lanes.filter((lane) => !lane.link).map((lane) => lane[by]))];
    const keys = numbers.slice(0, PALETTE.length).map((each) => {
      const swatch = Object.assign(element("i"), { className: "swatch" });
      swatch.style.background = colour(each);
      return element("span", swatch, `${by} ${each}`);
    });
    byId("graph-colours").replaceChildren(...keys, numbers.length > keys.length ? "(colours repeat)" : "");
  }

  pick(view, x, pixels) {
    const y = this.rows[1] + pixels * this.yUnit;
    let best = null, least = 4;
    for (const task of this.drawn) {
      const distance = Math.max((Math.abs(this.x[task] - x) - this.wide) / view.unit, (Math.abs(this.y[task] - y) - this.high) / this.yUnit);
      if (distance < least) [best, least] = [{ run: this.run, task }, distance];
    }
    return best;
  }

  /** The op that an arrow key leads to: along an edge, or up and down in the layer. */
  neighbour(view, key) {
    const { x, y, run } = this, op = this.page.selectedIn(run);
    if (!(op < x.length)) return this.drawn.length ? { run, task: this.drawn[0] } : null;
    const sign = key === "ArrowDown" ? 1 : -1, distance = (other) => 99 * Math.abs(x[other] - x[op]) + Math.abs(y[other] - y[op]);
    const others = key === "ArrowRight" ? this.edges.filter(([a]) => a === op).map(([, b]) => b)
      : key === "ArrowLeft" ? this.edges.filter(([, b]) => b === op).map(([a]) => a)
        : [...x.keys()].filter((other) => x[other] === x[op] && sign * (y[other] - y[op]) > 0);
    return others.length ? { run, task: others.sort((a, b) => distance(a) - distance(b))[0] } : null;
  }

  details(hit) { return detailsOf(hit); }

  click(hit) { this.page.select(hit, "graph"); }
}
