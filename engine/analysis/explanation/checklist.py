"""Checks a plan against the eight points of the article's tuning checklist."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

from streamplan.analysis.explanation.advice import cores_advice
from streamplan.analysis.explanation.finding import NO_GAIN, Facts, Finding, judged
from streamplan.analysis.explanation.waits import NamedEvent
from streamplan.analysis.playback import Playback
from streamplan.costs.describe import describe_durations
from streamplan.models.capacity import require_strict
from streamplan.models.errors import InvalidPlanError, quote
from streamplan.models.usage import levels
from streamplan.models.values import counted, show_us

LITTLE_ROOM = 1.05
LITTLE_OVERLAP = 0.25
IMBALANCE = 1.5
HEAVY_CONTENTION = 0.25


def baseline(facts: Facts) -> Finding:
    graph = facts.playback.graph
    guessed = any(op.timing == "estimated" and op.duration_ns for op in graph.ops)
    evidence = f"one stream takes {show_us(facts.account.single_stream_ns)}; durations {describe_durations(graph)}"
    return judged("baseline", guessed, evidence, "solve --profile PROFILE")


def parallelism(facts: Facts) -> Finding:
    total_ns, chain_ns = facts.account.single_stream_ns, facts.chain_ns
    room = total_ns / chain_ns if chain_ns else 1.0
    evidence = f"the longest chain takes {show_us(chain_ns)} of {show_us(total_ns)}"
    if facts.playback.is_throughput and facts.playback.verdict.devices > 1:
        return Finding("parallelism", "skipped", f"{evidence}, but a pipeline overlaps items, so it needs no branches")
    evidence += f", so overlap can give {room:.2f}x at most"
    advice = None if facts.is_single or facts.gains else "solve --streams 1"
    return judged("parallelism", room < LITTLE_ROOM, evidence, advice)


def events(facts: Facts) -> Finding:
    waits, playback = facts.waits, facts.playback
    if not playback.verdict.events:
        return Finding("events", "ok", "the plan has no events, and needs none")

    def example(kind: str, found: Sequence[NamedEvent]) -> list[str]:
        return [f"{len(found):,} {kind}, such as {quote(w.wait)} waiting for {quote(w.record)}" for w in found[:1]]

    parts = [f"every edge is ordered; {counted(waits.data, 'event')} for data, {waits.capacity:,} for capacity"]
    parts += example("redundant", waits.redundant) + example("late", waits.late)
    if waits.redundant or waits.late:
        parts.append(f"mending them saves {show_us(waits.saved_ns)}" if waits.saved_ns > 0 else "they cost no time")
    advice = "solve --keep-streams PLAN" if playback.verdict.devices == 1 else "solve --time-limit 60"
    if playback.plan.request and playback.plan.request.order == "fixed":
        advice = "solve --order free"
    return judged("events", waits.redundant or waits.late, "; ".join(parts), advice)


def side_streams(facts: Facts) -> Finding:
    playback = facts.playback
    if not (sides := _side_streams(playback)):
        return Finding("side-streams", "skipped", "the plan has none")
    overhead_ns = playback.hardware.stream_overhead_ns
    idle = [side for side in sides if side[0] <= overhead_ns or side[0] < LITTLE_OVERLAP * side[1]]
    shared_ns, busy_ns, title = min(idle or sides)
    evidence = f"{title} overlaps least: it works for {show_us(busy_ns)}, {show_us(shared_ns)} of it beside another"
    if idle:
        evidence = f"{len(idle)} of {counted(len(sides), 'side stream')} hardly overlap; {evidence}"
    return judged("side-streams", idle, evidence, f"solve --streams 1-{playback.verdict.streams}")


def _side_streams(playback: Playback) -> list[tuple[int, int, str]]:
    """List (ns beside another stream of its device, ns at work, title) for all but each device's busiest stream."""
    start, finish = playback.timeline.start_ns, playback.timeline.finish_ns
    changes: dict[int, Counter[int]] = defaultdict(Counter)
    for op, device in enumerate(playback.placement.device_of):
        changes[device][start[op]] += 1
        changes[device][finish[op]] -= 1
    sides = []
    for device, change in changes.items():
        steps = levels(change)
        shared_by = {steps[0][0]: 0}
        for (since, running), (until, _) in pairwise(steps):
            shared_by[until] = shared_by[since] + (until - since) * (running > 1)
        streams = [
            (
                sum(shared_by[finish[op]] - shared_by[start[op]] for op in lane.tasks),
                sum(finish[op] - start[op] for op in lane.tasks),
                lane.title,
            )
            for lane in playback.lanes
            if lane.device == device and lane.target is None
        ]
        sides += sorted(streams, key=lambda stream: -stream[1])[1:]
    return sides


def capacity(facts: Facts) -> Finding:
    playback, timeline = facts.playback, facts.playback.timeline
    promised = playback.plan.request.capacity if playback.plan.request else "queue"
    if timeline.queued_ns:
        delays = [start - ready for start, ready in zip(timeline.start_ns, timeline.ready_ns, strict=True)]
        if not any(delays):
            evidence = f"ops start on fewer cores than they demand, and lose {show_us(timeline.queued_ns)} in all"
            return Finding("capacity", "found", evidence, "solve --capacity windows")
        worst = max(range(len(delays)), key=delays.__getitem__)
        evidence = (
            f"cores are short for {counted(sum(map(bool, delays)), 'op')}, longest for {quote(playback.name(worst))}: "
            f"{show_us(delays[worst])} from {show_us(timeline.ready_ns[worst])} on"
        )
        evidence += "" if promised == "queue" else f"; this breaks the plan's promise of --capacity {promised}"
        return Finding("capacity", "found", evidence, "solve --capacity windows")
    if promised == "strict":
        try:
            require_strict(playback.execution)
        except InvalidPlanError as error:
            return Finding("capacity", "found", str(error), "solve --capacity strict")
    peaks: dict[str, tuple[int, int]] = {}
    for (device, pool), steps in playback.pool_use.items():
        peak = max(level for _, level in steps), playback.hardware.resources_on(device)[pool]
        peaks[pool] = max(peak, peaks.get(pool, peak))
    held = ", ".join(f"{peak} of {size} {pool}" for pool, (peak, size) in peaks.items())
    return Finding("capacity", "ok", f"no op queues{f'; the peaks are {held}' * bool(held)}", "solve --capacity strict")


def hotspots(facts: Facts) -> Finding:
    playback, contention_ns = facts.playback, facts.account.contention_ns
    evidence = f"contention costs {show_us(contention_ns)}"
    if len(usage := sorted(playback.verdict.usage, key=lambda use: use.busy_ns)) > 1:
        least, most = usage[0], usage[-1]
        evidence += (
            f"; devices work from {show_us(least.busy_ns)} (device {least.device}) "
            f"to {show_us(most.busy_ns)} (device {most.device})"
        )
        binds = playback.is_throughput or most.busy_ns > facts.chain_ns  # A chain cannot be spread.
        if binds and most.busy_ns > IMBALANCE * least.busy_ns:
            return Finding("hotspots", "found", evidence, "rebalance --threshold 1.5")
    heavy = contention_ns > HEAVY_CONTENTION * facts.value_ns
    evidence += f"; the limit is {facts.limit.subject}"
    return judged("hotspots", heavy, evidence, cores_advice(facts) if heavy else "explain --measured PROFILE")


def stream_count(facts: Facts) -> Finding:
    alternatives, used = facts.alternatives, facts.playback.verdict.streams
    this, caps = f"{show_us(facts.value_ns)} on {counted(used, 'stream')}", f"1-{max(used, 8)}"
    tune = f"tune --streams {caps}"
    rows = [(row.value_ns, row.streams_used or 1) for row in alternatives.sweep if row.value_ns is not None]
    if (best_ns := alternatives.control_ns) is None:
        return Finding("stream-count", "skipped", alternatives.reason or "solving again found no plan", tune)
    if best_ns < (1 - NO_GAIN) * facts.value_ns:
        evidence = f"a short solve finds {show_us(best_ns)}, against {this}"
        return Finding("stream-count", "found", evidence, f"solve --streams {caps} --time-limit 60")
    if fewer := [(streams, ns) for ns, streams in rows if streams < used and ns <= (1 + NO_GAIN) * facts.value_ns]:
        streams, ns = min(fewer)
        evidence = f"{counted(streams, 'stream')} would take {show_us(ns)}, against {this}"
        return Finding("stream-count", "found", evidence, f"solve --streams {streams}")
    tried = ", ".join(str(row.streams) for row in alternatives.sweep)
    evidence = f"a short solve at K = {tried} finds nothing clearly better; only a run on the device settles it"
    return Finding("stream-count", "ok", evidence, tune)


def gain(facts: Facts) -> Finding:
    if facts.is_single and not facts.gains:
        evidence = f"the plan is one stream, and its limit is {facts.limit.subject}"
        return Finding("gain", "found", evidence, "solve --streams 1-8" if facts.limit.kind == "streams" else None)
    evidence = f"the net gain is {show_us(facts.account.net_gain_ns)}: {facts.balance}"
    return judged("gain", not facts.gains, evidence, "tune --repeats 100" if facts.gains else "solve --streams 1-8")


CHECKLIST = (baseline, parallelism, events, side_streams, capacity, hotspots, stream_count, gain)
