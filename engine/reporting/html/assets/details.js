// What the tooltip and the panel say of a task, a wait, a layer or a pool. See `describe` for the form.

const MOST_LINES = 12;

/** Parts for one value: a line for each item. */
function lines(items, parts) {
  const more = items.length > MOST_LINES ? [[`and ${number(items.length - MOST_LINES)} more`]] : [];
  return [...items.slice(0, MOST_LINES).map(parts), ...more].flatMap((line, at) => (at ? ["\n", ...line] : line));
}

function holderLines(run, device, pool, ns) {
  const share = (task, units) => (units < run.wanted(task, pool) ? `${units} of the ${run.wanted(task, pool)} it wants` : units);
  return lines(run.holders(device, pool, ns), ([task, units]) => [{ run, task }, ` (${share(task, units)})`]);
}

/** The facts of one cause, which leads to the time `until`. */
function causeFacts(run, task, { kind, subject, words, by, at, gap, events }, until) {
  if (kind === "start") return [["waited for", words]];
  const other = { run, task: by, isCause: true }, lane = run.laneOf[task];
  const released = kind === "host" ? [`its launch, at ${us(at)}`, ...(by < 0 ? [] : ["; the host had waited for ", other])] : [other, `, at ${us(at)}`];
  const costs = [[gap, "gap"], [events, "events"], [until - at - gap - events, "slow-down"]].filter(([ns]) => ns);
  return [
    ["waited for", words], ["released by", ...released], ["then paid", costs.map(([ns, what]) => `${us(ns)} of ${what}`).join(", ")],
    subject && !lane.link && [`${subject} held by`, ...holderLines(run, lane.device, subject, at - 1)],
  ];
}

function waitFacts(run, task) {
  const input = run.input[task], late = run.start[task] - run.finish(input), ready = run.ready(task), release = run.releaseOf(task);
  const before = release.by < 0 ? [] : [", after ", { run, task: release.by }];
  return [
    ["data ready", ...(input < 0 ? ["from the start"] : [`${us(run.finish(input))}, from `, { run, task: input }])],
    ["late by", late && us(late)],
    ...causeFacts(run, task, run.causeOf(task), run.start[task]),
    ready < run.start[task] && ["queued", `${us(run.start[task] - ready)}, from ${us(ready)}`, ...before],
  ];
}

function taskDetails(run, task) {
  const demand = run.demands[run.demandOf[task]]?.map(([pool, units]) => `${units} ${pool}`).join(", ");
  const tensors = run.transfers[task - run.types.length]?.tensors ?? [], alone = run.alone[task];
  const facts = [
    ["run", run.title], ["type", run.types[task]], ["on", run.laneOf[task].title],
    ["carries", ...lines(tensors, ([name, size]) => [`${name} (${size})`])],
    ["duration", us(run.duration[task]) + (alone === undefined ? "" : `; ${us(alone)} alone`)],
    [run.measured ? "measured" : "simulated", `${us(run.start[task])} to ${us(run.finish(task))}`],
    [task in run.shares ? "wants" : "holds", demand && demand + (run.limited.includes(task) ? " (a core limit)" : "")],
    ...(run.explains ? waitFacts(run, task) : []), ["critical path", run.onPath.has(task) && "yes"],
  ];
  return { title: run.names[task], facts };
}

function partDetails(run, task, part) {
  const ready = run.ready(task), [from, to] = part === "wait" ? [run.freeAt[task], ready] : [ready, run.start[task]];
  const cause = part === "wait" ? run.releaseOf(task) : run.causeOf(task);
  const facts = [[part === "wait" ? "waiting" : "queued", `${us(to - from)}, from ${us(from)} to ${us(to)}`], ...causeFacts(run, task, cause, to)];
  return { title: run.names[task], facts };
}

function levelDetails({ run, kind, title, device, pool, top, times, values }, ns) {
  const next = firstWhere(times.length, (at) => times[at] > ns), value = values[next - 1] ?? 0;
  const facts = [["device", `${device}`], ["at", us(ns)]];
  if (kind !== "pool") return { title, facts: [...facts, ["simulated", bytes(value)]] };
  const waits = (task) => [run.causeOf(task), run.releaseOf(task)].some((cause) => cause.subject === pool);
  const waiting = run.current(device, ns).filter((task) => run.start[task] > ns && run.finish(run.input[task]) <= ns && waits(task));
  facts.push(
    ["simulated", `${value} of ${top}${value < top ? "" : ", full"}`], ["held by", ...holderLines(run, device, pool, ns)],
    ["waiting", ...lines(waiting, (task) => [{ run, task }, ` (${run.wanted(task, pool)})`])],
  );
  return { title, facts };
}

function detailsOf({ run, task, part, level, ns, band }) {
  if (band) return { title: band.layer, facts: [["ops here", number(band.ops)], ["they run", `${us(band.first)} to ${us(band.finish)}`]] };
  return level ? levelDetails(level, ns) : part ? partDetails(run, task, part) : taskDetails(run, task);
}

/** One op in several runs: when it starts in each, and why. */
function acrossRuns(places) {
  const fact = ({ run, task }) => {
    const cause = run.causeOf(task), late = cause && run.start[task] - run.finish(run.input[task]);
    const why = late ? [`\n${us(late)} late: ${cause.words}`, ...(cause.by < 0 ? [] : [", ", { run, task: cause.by }])] : [];
    const text = run.name ?? (run.measured ? "measured" : "predicted");
    return [{ run, task, text }, `${us(run.start[task])}, ${run.laneOf[task].title}`, ...why];
  };
  return places.length > 1 ? { title: "Its start in each timeline", facts: places.map(fact) } : null;
}
