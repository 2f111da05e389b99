/** A zoomable chart that is drawn anew for each window, with only what that window can show. */
class Viewport {
  /** `chart` has `margin`, `whole`, `narrowest`, `figure(view)`, `pick(view, x, y)`, `details(hit)`, `click(hit)` and `neighbour(view, key)`. */
  constructor(id, chart, range = chart.whole) {
    Object.assign(this, { chart, range, plot: byId(id), slider: byId(`${id}-pan`), rows: null, pending: false });
    this.draw();
    this.plot.on("plotly_relayout", (change) => {
      const read = (axis) => (`${axis}.range[0]` in change ? [0, 1].map((end) => change[`${axis}.range[${end}]`]) : null);
      if (read("xaxis") || read("yaxis")) this.show(read("xaxis") ?? this.range, read("yaxis") ?? this.rows);
    });
    const actions = { in: () => this.zoom(0.5), out: () => this.zoom(2), all: () => this.show(chart.whole) };
    for (const button of byId(`${id}-zoom`).children) button.onclick = actions[button.dataset.zoom];
    this.slider.oninput = () => this.pan(chart.whole[0] + this.slider.value * this.slack - this.range[0]);
    this.plot.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    this.plot.addEventListener("mouseleave", (event) => showTooltip(event, null));
    this.plot.addEventListener("mousemove", (event) => {
      const hit = event.buttons ? null : chart.pick(this, ...this.under(event));
      showTooltip(event, hit && chart.details(hit));
    });
    this.plot.addEventListener("click", (event) => {
      this.plot.focus({ preventScroll: true });
      if (event.detail > 1) actions.all();
      else chart.click(chart.pick(this, ...this.under(event)));
    });
    new ResizeObserver(() => this.width !== this.plot.clientWidth && this.redraw()).observe(this.plot);
  }

  get span() { return this.range[1] - this.range[0]; }
  get slack() { return this.chart.whole[1] - this.chart.whole[0] - this.span; }
  /** How much of the axis one pixel covers. */
  get unit() { return this.span / Math.max(50, this.width - this.chart.margin.l - this.chart.margin.r); }

  /** The pointer, as a place on the axis and as pixels from the top of the plotting area. */
  under(event) {
    const box = this.plot.getBoundingClientRect(), { l, t } = this.chart.margin;
    return [this.range[0] + (event.clientX - box.left - l) * this.unit, event.clientY - box.top - t];
  }

  show([from, to], rows = null) {
    const [first, last] = this.chart.whole, span = Math.min(Math.max(to - from, this.chart.narrowest), last - first);
    const left = Math.min(Math.max((from + to - span) / 2, first), last - span);
    Object.assign(this, { range: [left, left + span], rows });
    this.redraw();
    this.onmove?.();
  }

  /** How many pixels of its height are on the screen. */
  get inSight() {
    const box = this.plot.getBoundingClientRect();
    return Math.min(box.bottom, innerHeight) - Math.max(box.top, 0);
  }

  zoom(factor, about = this.range[0] + this.span / 2) {
    this.show(this.range.map((end) => about + (end - about) * factor), factor < 1 ? this.rows : null);
  }

  pan(distance) { this.show(this.range.map((end) => end + distance), this.rows); }

  wheel(event) {
    const sideways = event.shiftKey ? event.deltaX || event.deltaY : Math.abs(event.deltaX) > Math.abs(event.deltaY) && event.deltaX;
    if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(Math.max(-0.5, Math.min(0.5, event.deltaY / 150))), this.under(event)[0]);
    else if (sideways) this.pan(sideways * this.unit);
    else return;
    event.preventDefault();
  }

  redraw() {
    if (this.pending) return;
    this.pending = true;
    requestAnimationFrame(() => {
      this.pending = false;
      this.draw();
    });
  }

  draw() {
    this.width = this.plot.clientWidth;
    const { traces, ...more } = this.chart.figure(this), margin = { ...this.chart.margin, autoexpand: false };
    Plotly.react(this.plot, traces, layout({ width: this.width, margin, hovermode: false, ...more }), CONFIG);
    this.slider.disabled = this.slack <= this.span * 1e-9;
    this.slider.value = this.slider.disabled ? 0 : (this.range[0] - this.chart.whole[0]) / this.slack;
  }
}
