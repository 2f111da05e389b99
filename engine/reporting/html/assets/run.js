/** One run of one plan, with the look-ups that drawing needs. The causes come from the analysis. */
class Run {
  constructor(run, graph, number) {
    const { types, layers, layerOf } = graph, names = graph.names.concat(run.transfers.map((transfer) => transfer.name));
    Object.assign(this, run, { number, names, types, layers, layerOf, laneOf: [], freeAt: [], explains: run.reasons.length > 0 });
    this.onPath = new Set(run.critical);
    for (const level of this.levels) level.run = this;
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
    this.layersOf = new Map(this.devices.map((device) => [device, layers.length ? this.layerRow(device) : []]));
  }

  streamsOf(device) { return this.lanes.filter((lane) => lane.device === device && !lane.link); }

  /** One lane for all of a device's links. */
  allSends(device) {
    const links = this.lanes.filter((lane) => lane.link && lane.device === device);
    const tasks = links.flatMap((lane) => lane.tasks).sort((a, b) => this.start[a] - this.start[b]);
    let latest = 0;
    const reach = tasks.map((task) => (latest = Math.max(latest, this.finish(task))));
    return links.length > 1 ? [{ title: `sends to ${links.length} devices`, device, link: true, tasks, reach }] : links;
  }

  /** A row with a band for each layer of a device. Where two overlap, the one that ends first has the time. */
  layerRow(device) {
    const spans = new Map();
    for (const task of this.streamsOf(device).flatMap((lane) => lane.tasks)) {
      const layer = this.layers[this.layerOf[task]];
      if (!layer || !this.duration[task]) continue;
      if (!spans.has(layer)) spans.set(layer, { layer, first: Infinity, finish: 0, ops: 0 });
      const span = spans.get(layer);
      Object.assign(span, { first: Math.min(span.first, this.start[task]), finish: Math.max(span.finish, this.finish(task)), ops: span.ops + 1 });
    }
    const bands = [...spans.values()].sort((a, b) => a.finish - b.finish);
    bands.forEach((band, at) => (band.start = Math.max(band.first, bands[at - 1]?.finish ?? 0)));
    return bands.length ? [{ title: this.devices.length > 1 ? `device ${device}, layers` : "layers", device, bands }] : [];
  }

  /** The rows to draw. `rowOf` then tells which of them has a task. */
  shown(eachLink) {
    const own = (device) => this.lanes.filter((lane) => lane.device === device && (eachLink || !lane.link));
    const rows = this.devices.flatMap((device) => [...this.layersOf.get(device), ...own(device), ...(eachLink ? [] : this.sendsOf.get(device))]);
    this.rowOf = [...this.laneOf];
    for (const row of rows) if (row.link) for (const task of row.tasks) this.rowOf[task] = row;
    return rows;
  }

  get fansOut() { return [...this.sendsOf.values()].flat().length < this.lanes.filter((lane) => lane.link).length; }

  finish(task) { return task < 0 ? 0 : this.start[task] + this.duration[task]; }

  ready(task) { return this.queued[task]?.[0] ?? this.start[task]; }

  /** What made a task ready: a reason, with the task `by` which it was released and the time `at` which. */
  releaseOf(task) {
    const by = this.by[task];
    return this.explains ? { ...this.reasons[this.reasonOf[task]], by, at: this.at[task] ?? this.finish(by) } : null;
  }

  /** What a task's start waited for. */
  causeOf(task) {
    const [, reason, by] = this.queued[task] ?? [];
    return reason === undefined ? this.releaseOf(task) : { ...this.reasons[reason], by, at: this.start[task] };
  }

  /** For each stream of a device, the op that runs at a time, or else the next. */
  current(device, ns) {
    const first = ({ tasks, reach }) => tasks[firstWhere(tasks.length, (at) => reach[at] > ns)];
    return this.streamsOf(device).map(first).filter((task) => task !== undefined);
  }

  wanted(task, pool) { return this.demands[this.demandOf[task]].find(([name]) => name === pool)?.[1]; }

  /** [op, units] for the ops that hold some of a pool at a time, the largest share first. */
  holders(device, pool, ns) {
    const held = (task) => this.shares[task]?.findLast(([since]) => since <= ns)[1][pool] ?? this.wanted(task, pool);
    const running = this.current(device, ns).filter((task) => this.start[task] <= ns && this.wanted(task, pool));
    return running.map((task) => [task, held(task)]).sort((a, b) => b[1] - a[1]);
  }

  label(task, pixels) {
    const transfer = this.transfers[task - this.types.length];
    return transfer ? fitted(transfer.label, pixels) : fittedInLayer(this.names[task], this.layers[this.layerOf[task]], pixels);
  }

  colourOf(lane, by = this.devices.length > 1 ? "device" : "stream") {
    return lane.link ? GREY : colour(by === "device" ? lane.device : lane.stream);
  }
}
