// What all charts share. Users' text reaches the page only through `textContent`, and Plotly only through `plain`.

// Paul Tol's "light" scheme, made for colour-blind readers and dark labels, with a purple for its second olive.
const PALETTE = ["#77aadd", "#ee8866", "#44bb99", "#eedd88", "#ffaabb", "#99ddff", "#bbcc33", "#ba8db4"];
const INK = "#1b2430", SOFT = "#5b6675", GRID = "#edf0f4", GREY = "#c3cad4", FADED = "#e6e9ee";
const ACCENT = "#004488", SEND = "#882255", QUEUE = "#cc3311", FULL = "#aa4499", CAUSE = "#e06c00";
const FONT = getComputedStyle(document.body).fontFamily, LABEL_PX = 11;
const CONFIG = { displayModeBar: false, doubleClick: false, showTips: false, showAxisDragHandles: false };

const byId = (id) => document.getElementById(id);
const colour = (number) => PALETTE[number % PALETTE.length];
const number = (value) => value.toLocaleString("en-US", { maximumFractionDigits: 3 });
const us = (ns) => `${number(ns / 1000)} us`;
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const largest = (values, least = 0) => values.reduce((most, value) => Math.max(most, value), least);

function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(size, 1)) / 10));
  return `${+(size / 1024 ** power).toPrecision(4)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/** The first position below `count` that passes, where all later ones pass too. */
function firstWhere(count, passes) {
  let low = 0, high = count;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (passes(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `${LABEL_PX}px ${FONT}`;

/** As much of a name as fits. Its end is kept, because names in one model begin alike. */
function fitted(name, pixels) {
  if (ruler.measureText(name).width <= pixels) return name;
  const letters = [...name].slice(-400), tail = (from) => "\u2026" + letters.slice(from).join("");
  const from = firstWhere(letters.length, (at) => ruler.measureText(tail(at)).width <= pixels);
  return letters.length - from >= 4 ? tail(from) : "";
}

/** As much of an op's name as fits, keeping its layer, or at least the layer's number, before its end. */
function fittedInLayer(name, layer, pixels) {
  if (!layer || ruler.measureText(name).width <= pixels) return fitted(name, pixels);
  const rest = [...name.slice(layer.length + 1)].slice(-400), scope = layer.split("/").at(-1);
  const digits = scope.match(/\d[\d.]*[a-z]?$/i)?.[0] ?? scope;
  const label = (head, from) => `${head}${from ? "\u2026" : name[layer.length] ?? ""}${rest.slice(from).join("")}`;
  const cut = (head) => firstWhere(rest.length, (at) => ruler.measureText(label(head, at)).width <= pixels);
  if (!cut(scope) && rest.length) return label(scope, 0);
  const from = cut(digits);
  return from < rest.length && (!from || rest.length - from >= 2) ? label(digits, from) : "";
}

/** Gathers shapes of one style into one trace, which Plotly draws far faster than a trace or a bar each. */
class Sketch {
  traces = new Map();

  /** `layer` orders the styles from back to front. */
  trace(layer, name, style) {
    const key = `${layer} ${name}`;
    if (!this.traces.has(key)) {
      this.traces.set(key, { layer, trace: { type: "scatter", mode: "lines", name, x: [], y: [], ...style } });
    }
    return this.traces.get(key).trace;
  }

  static add(trace, xs, ys) {
    for (let at = 0; at < xs.length; at++) {
      trace.x.push(xs[at]);
      trace.y.push(ys[at]);
    }
    trace.x.push(null);
    trace.y.push(null);
  }

  line(layer, name, line, xs, ys) {
    Sketch.add(this.trace(layer, name, { line: { simplify: false, ...line } }), xs, ys);
  }

  shape(layer, fillcolor, xs, ys) {
    Sketch.add(this.trace(layer, fillcolor, { mode: "none", fill: "toself", fillcolor }), xs, ys);
  }

  box(layer, fill, left, right, top, bottom) {
    this.shape(layer, fill, [left, right, right, left], [top, top, bottom, bottom]);
  }

  frame(layer, name, line, left, right, top, bottom) {
    this.line(layer, name, line, [left, right, right, left, left], [top, top, bottom, bottom, top]);
  }

  /** The head of an arrow from (x0, y0) to (x1, y1), where a pixel is `xUnit` wide and `yUnit` high. */
  head(layer, fill, x0, y0, x1, y1, xUnit, yUnit) {
    const angle = Math.atan2((y1 - y0) / yUnit, (x1 - x0) / xUnit), wings = [angle - 0.42, angle + 0.42];
    const xs = wings.map((wing) => x1 - 7 * xUnit * Math.cos(wing)), ys = wings.map((wing) => y1 - 7 * yUnit * Math.sin(wing));
    this.shape(layer, fill, [x1, ...xs], [y1, ...ys]);
  }

  label(x, y, text) {
    if (!text) return;
    const trace = this.trace(99, "labels", { mode: "text", text: [], textfont: { size: LABEL_PX, color: INK } });
    trace.x.push(x);
    trace.y.push(y);
    trace.text.push(plain(text));
  }

  done() {
    const traces = [...this.traces.values()].sort((a, b) => a.layer - b.layer).map(({ trace }) => trace);
    return traces.length ? traces : [{ type: "scatter", x: [], y: [] }];
  }
}

function layout(more) {
  return { font: { family: FONT, size: 12, color: SOFT }, showlegend: false, plot_bgcolor: "#fff", ...more };
}

/** Fills a box with a title, [label, ...parts] facts and further such groups. A part is text or a task, `{ run, task }`. */
function describe(box, { title, facts, more }, linked = false) {
  const shown = (part) => {
    if (typeof part === "string") return part;
    const text = part.text ?? part.run.names[part.task];
    if (!linked) return text;
    const link = Object.assign(element("a", text), { href: "#when", className: part.isCause ? "cause" : "" });
    Object.assign(link.dataset, { run: part.run.number, task: part.task });
    return link;
  };
  const row = ([label, ...parts]) => element("div", element("dt", shown(label)), element("dd", ...parts.map(shown)));
  const list = (rows) => element("dl", ...rows.filter((fact) => fact?.[1]).map(row));
  box.replaceChildren(element("strong", title), list(facts), ...(more ? [element("h3", more.title), list(more.facts)] : []));
}

function showTooltip(event, details) {
  const tip = byId("tooltip");
  tip.hidden = !details;
  if (!details) return;
  describe(tip, details);
  const place = (at, size, room) => `${Math.max(0, at + 16 + size > room ? at - 12 - size : at + 16)}px`;
  tip.style.left = "0";
  tip.style.top = place(event.clientY, tip.offsetHeight, innerHeight);
  tip.style.left = place(event.clientX, tip.offsetWidth, innerWidth);
}
