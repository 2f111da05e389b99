// The charts that need no zoom: sweeps, memory, the ranking of methods, a plan's lag, and those of a page's lead.

function plot(box, traces, more) {
  const legend = { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" };
  const margin = { l: 60, r: 20, t: 34, b: 44 };
  Plotly.react(box, traces, layout({ showlegend: true, legend, margin, dragmode: false, ...more }), { ...CONFIG, responsive: true });
}

const inUs = (values) => values.map((ns) => (ns === null ? null : ns / 1000));
const amounts = (text) => ({ title: { text, font: { size: 12 }, standoff: 10 }, rangemode: "tozero", tickformat: ",~f", gridcolor: GRID, zerolinecolor: GREY, automargin: true });
const barsOf = (labels) => ({ tickvals: [...labels.keys()], ticktext: labels.map(plain), autorange: "reversed", automargin: true, ticklabelstandoff: 6 });

function drawSweeps(sweeps) {
  const boxes = sweeps.map(() => element("div"));
  byId("sweeps").prepend(...boxes);
  sweeps.forEach(({ axis, value, caps, values, bounds, chosen }, at) => {
    const x = caps.map(String), line = { x, mode: "lines+markers", hovertemplate: "%{y:,.3f} us" };
    const traces = [
      { ...line, name: "proven bound", y: inUs(bounds), line: { color: "#ee7733", dash: "dash" }, marker: { symbol: "diamond" } },
      { ...line, name: "best plan", y: inUs(values), line: { color: ACCENT } },
    ];
    if (chosen !== null) {
      const marker = { symbol: "circle-open", size: 16, color: ACCENT, line: { width: 2 } };
      traces.push({ name: "this plan", mode: "markers", x: [x[chosen]], y: inUs([values[chosen]]), marker, hoverinfo: "skip" });
    }
    const xaxis = { title: { text: axis, font: { size: 12 } }, type: "category", showgrid: false };
    plot(boxes[at], traces, { height: 290, hovermode: "x unified", xaxis, yaxis: amounts(`simulated ${value}, us`) });
  });
}

function drawCharts(charts) {
  const boxes = charts.map(() => element("div"));
  byId("charts").append(...boxes);
  charts.forEach(({ x_title, y_title, series, is_logarithmic }, at) => {
    const traces = series.map(({ name, style, x, y, labels }, nth) => {
      const color = style === "points" ? GREY : colour(nth), hover = labels.length ? "%{text}: %{x:,.2f}, " : "%{x}: ";
      const look = {
        bars: { type: "bar", marker: { color }, textposition: "none" },
        line: { mode: "lines+markers", line: { color } },
        dashes: { mode: "lines", line: { color: "#ee7733", dash: "dash" } },
        points: { mode: "markers", marker: { color } },
        mark: { mode: "markers", marker: { symbol: "circle-open", size: 16, color: ACCENT, line: { width: 2 } } },
      }[style];
      return { name, x: x.map((value) => (typeof value === "string" ? plain(value) : value)), y, text: labels.map(plain), hovertemplate: `${hover}%{y:,.2f}`, ...look };
    });
    const type = is_logarithmic ? "log" : "linear", isNamed = typeof series[0].x[0] === "string";
    const xaxis = { ...amounts(x_title), type: isNamed ? "category" : type, showgrid: !isNamed };
    plot(boxes[at], traces, { height: 340, hovermode: "closest", xaxis, yaxis: { ...amounts(y_title), type } });
  });
}

function drawMemory(devices) {
  const most = largest(devices.map((use) => use.resident + use.peak), 1), power = Math.min(4, Math.floor(Math.log2(most) / 10));
  const y = [...devices.keys()], scaled = (key) => devices.map((use) => use[key] && use[key] / 1024 ** power);
  const trace = (name, key) => ({ name, y, x: scaled(key), hovertext: devices.map((use) => bytes(use[key] ?? 0)), hoverinfo: "text+name" });
  const traces = [["weights and state", "resident"], ["peak activations, simulated", "peak"]].map(([name, key], at) => (
    { ...trace(name, key), type: "bar", orientation: "h", marker: { color: colour(at) } }
  ));
  // Room that dwarfs the use would flatten the bars; the table has it.
  if (devices.some((use) => use.room !== null && use.room < 20 * most)) {
    traces.push({ ...trace("capacity", "room"), mode: "markers", marker: { symbol: "line-ns-open", size: 20, color: INK, line: { width: 2 } } });
  }
  const xaxis = amounts(bytes(1024 ** power).split(" ")[1]), yaxis = barsOf(devices.map((use) => `device ${use.device}`));
  plot(byId("memory"), traces, { height: 96 + 26 * devices.length, barmode: "stack", xaxis, yaxis });
}

function drawRanking({ names, values, bound }) {
  const marker = { color: values.map((value) => (value === values[0] ? colour(0) : GREY)) };
  const traces = [
    { type: "bar", orientation: "h", y: [...names.keys()], x: inUs(values), text: values.map(us), marker, showlegend: false, hoverinfo: "skip", insidetextanchor: "start" },
    { name: "proven bound", mode: "lines", x: inUs([bound, bound]), y: [-0.5, names.length - 0.5], line: { color: "#ee7733", dash: "dash" }, hoverinfo: "x+name" },
  ];
  const yaxis = { ...barsOf(names.map((name) => fitted(name, 300))), showgrid: false, zeroline: false };
  plot(byId("ranking"), traces, { height: 100 + 24 * names.length, xaxis: amounts("simulated us"), yaxis });
}

/** What a plan loses in each block, and its lag so far. */
function drawLag({ names, lost, lag }) {
  const box = byId("lag"), x = [...names.keys()], every = Math.ceil(names.length / 40), ticks = x.filter((at) => at % every === 0);
  box.hidden = !names.length;
  if (box.hidden) return;
  const named = { x, customdata: names.map(plain), hovertemplate: "%{customdata}: %{y:,.3f} us" };
  const traces = [
    { ...named, name: "lost in the block", type: "bar", y: inUs(lost), marker: { color: lost.map((ns) => colour(ns < 0 ? 2 : 1)) } },
    { ...named, name: "behind so far", mode: "lines+markers", y: inUs(lag), line: { color: ACCENT } },
  ];
  const xaxis = { tickvals: ticks, ticktext: ticks.map((at) => plain(fitted(names[at], 130))), tickfont: { size: LABEL_PX }, automargin: true, zeroline: false };
  plot(box, traces, { height: 290, hovermode: "x", xaxis, yaxis: amounts("simulated us") });
}
