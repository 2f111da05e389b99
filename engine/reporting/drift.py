"""Describes how a measured run differs from the prediction, as sections and as JSON."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from streamplan.analysis.drift import Drift
from streamplan.analysis.drift.account import MAX_NAMED
from streamplan.analysis.drift.adherence import Breach
from streamplan.models.errors import listing, quote
from streamplan.models.values import counted, show_us, to_us
from streamplan.reporting.sections import Section, Table
from streamplan.reporting.text import in_us, signed_us

_TERMS = {
    "durations_ns": ("op durations", "the plan simulated again with the measured ones"),
    "events_ns": ("event waits", "on the measured critical path"),
    "launches_ns": ("launch gaps", "before ops that wait for no event, on that path"),
    "queueing_ns": ("queueing", "on that path, while a pool was full"),
    "transfers_ns": ("transfers", "on that path"),
    "unmatched_ns": ("kernels with no op", "on that path"),
    "path_ns": ("another critical path", "that path at simulated costs, less the simulated one"),
    "ending_ns": ("end of the step", "after the last op, less the stream overhead"),
}
_WAITS = {"event": "event wait", "launch": "launch gap", "unmatched": "kernels with no op"}
_LATE_THREADS = "Threads start late: use fewer streams or quieter cores, or raise stream_overhead_us."
_IDLE_STREAMS = (
    "Streams idle where the plan has no wait. If the host is late, capture or compile the graph; "
    "if they wait for a collective or another stream, add that edge."
)
_WORTH_ADVICE = 0.02
"""Of the measured time."""


def sections(drift: Drift) -> list[Section]:
    return [
        Section("Predicted against measured", [verdict(drift), *_basis(drift), _account(drift)]),
        Section("Was the plan applied?", list(_adherence(drift))),
        *([Section("Ops that differ", _ops(drift))] if drift.ops else []),
        *([Section("Waits that differ", _waits(drift))] if drift.waits else []),
        Section("To close the gap", advice(drift)),
    ]


def verdict(drift: Drift) -> str:
    difference_ns = drift.makespan_ns - drift.predicted_ns
    text = f"Measured {show_us(drift.makespan_ns)}, predicted {show_us(drift.predicted_ns)} (simulated)"
    if difference_ns:
        share = f" ({abs(difference_ns) / drift.predicted_ns:.1%})" if drift.predicted_ns else ""
        term, size_ns = max(drift.account._asdict().items(), key=lambda entry: entry[1] * difference_ns)
        text += f": {show_us(abs(difference_ns))}{share} {'slower' if difference_ns > 0 else 'faster'}"
        text += f". The largest part is {_TERMS[term][0]}, {signed_us(size_ns)} us"
    return text + (". The run did not follow the plan." if drift.adherence.applied is False else ".")


def _basis(drift: Drift) -> Iterator[str]:
    seen, lengths = drift.observed, drift.observed.lengths_ns
    step = "one typical run" if drift.apportioned else "one step"
    if len(lengths) > 1:
        step = f"the median of {len(lengths)} steps, which took {show_us(min(lengths))} to {show_us(max(lengths))}"
    fused = f", and {len(seen.fused):,} more ran inside fused kernels" if seen.fused else ""
    timed = f"{len(seen.ops):,} of {counted(len(drift.playback.graph.ops), 'op')}"
    yield f"From {seen.source}: {step}. It has times for {timed}{fused}."
    if drift.apportioned:
        yield "Segments were timed whole: the ops of one share its time in proportion to their predicted durations."
    if drift.missing:
        names = listing([drift.playback.name(op) for op in drift.missing[:3]])
        yield f"Not in the profile, so taken to be free: {counted(len(drift.missing), 'op')}, such as {names}."
    if strays := _strays(drift):
        names = listing([name for name, _ in strays.most_common(3)])
        yield f"With no op: {counted(len(seen.strays), 'kernel')}, {show_us(strays.total())}, such as {names}."


def _strays(drift: Drift) -> Counter[str]:
    times: Counter[str] = Counter()
    for span in drift.observed.strays:
        times[span.name] += span.finish_ns - span.start_ns
    return times


def _account(drift: Drift) -> Table:
    terms = [(*_TERMS[term], ns) for term, ns in drift.account._asdict().items() if ns or term == "durations_ns"]
    rows = [
        ["term", "us", "method"],
        ["predicted", in_us(drift.predicted_ns), "simulated"],
        *([title, signed_us(size_ns), method] for title, method, size_ns in terms),
        ["measured", in_us(drift.makespan_ns), "the sum, and the length of the step"],
    ]
    return Table(rows, ["us"])


def _adherence(drift: Drift) -> Iterator[str | Table]:
    kept, playback = drift.adherence, drift.playback
    if kept.applied is None:
        yield "The order and every edge hold, but the profile names no streams; on Ascend, profile at level 1."
    elif kept.applied:
        yield "Yes: each measured op ran on its stream, in the plan's order, and after all that it waits for."
    else:
        yield "No. The prediction is for a plan that did not run."
    if kept.streams:
        pairs = [f"{playback.lanes[lane].title} is {quote(name)}" for lane, name in sorted(kept.streams.items())]
        yield f"In the profile, {'; '.join(pairs[:MAX_NAMED])}{'; and so on' * (len(pairs) > MAX_NAMED)}."
    if kept.moved:
        yield f"{counted(len(kept.moved), 'op')} ran on another stream than planned."
        rows = [[playback.name(op), playback.lanes[playback.lane_of[op]].title, on] for op, on in kept.moved.items()]
        yield Table([["op", "planned", "profile's stream"], *rows[:MAX_NAMED]])
    if kept.reordered:
        names = listing([playback.name(op) for op in kept.reordered], most=MAX_NAMED)
        yield f"{counted(len(kept.reordered), 'op')} ran out of the plan's order: {names}."
    for breaches, noun, meaning in (
        (kept.broken_edges, "edge", "Outputs may be wrong, unless the profile is of a changed graph."),
        (kept.broken_events, "event", "They carry no data, but the plan's timing and capacity rest on them."),
    ):
        if breaches:
            yield f"The measured times break {counted(len(breaches), noun)}. {meaning}"
            rows = [[playback.name(b), playback.name(a), in_us(early_ns)] for a, b, early_ns in breaches[:MAX_NAMED]]
            yield Table([["op", "started before the end of", "by us"], *rows], ["by us"])


def _ops(drift: Drift) -> list[str | Table]:
    header = ["op", "predicted us", "measured us", "effect on the end us"]
    rows = [
        [drift.playback.name(op.task), in_us(op.predicted_ns), in_us(op.measured_ns), signed_us(op.effect_ns)]
        for op in drift.ops
    ]
    note = "The effect is how much sooner the plan ends, in simulation, if that op alone takes its predicted time."
    return [Table([header, *rows], header[1:]), f"{note} Effects need not add up."]


def _waits(drift: Drift) -> list[str | Table]:
    name, header = (
        drift.playback.name,
        ["before the op", "since the end of", "kind", "predicted us", "measured us", "effect us"],
    )
    rows = [
        [
            *(name(wait.task), "(the start)" if wait.after is None else name(wait.after)),
            *(_WAITS.get(wait.kind, wait.kind), in_us(wait.predicted_ns), in_us(wait.measured_ns)),
            signed_us(wait.effect_ns),
        ]
        for wait in drift.waits[:MAX_NAMED]
    ]
    rest = drift.waits[MAX_NAMED:]
    more = f"{len(rest):,} more on the measured critical path add {signed_us(sum(one.effect_ns for one in rest))} us."
    return [Table([header, *rows], header[3:]), *([more] if rest else [])]


def advice(drift: Drift) -> list[str]:
    """List what would bring the run and the prediction together, the most effective step first."""
    terms, hardware, costs = drift.account, drift.playback.hardware, drift.event_costs
    steps = [
        (abs(terms.durations_ns), "Solve again with the measured durations: give this profile as --profile."),
        (terms.launches_ns, _LATE_THREADS if drift.apportioned else _IDLE_STREAMS),
        (terms.queueing_ns, "Ops waited for cores: solve with --capacity strict, which holds for any durations."),
        (abs(terms.transfers_ns), "Correct the link's latency_us and bandwidth_gb_s in the hardware file."),
        (terms.unmatched_ns, "Plan the graph that really ran, such as GE's last dump, so that every kernel has an op."),
    ]
    if costs:
        text = (
            f'Put "event_latency_us": {to_us(costs.latency_ns)} and "event_wait_us": {to_us(costs.wait_ns)} in the '
            f"hardware file (medians of {counted(costs.samples, 'measured wait')}; it has "
            f"{to_us(hardware.event_latency_ns)} and {to_us(hardware.event_wait_ns)}), and solve again."
        )
        steps.append((abs(terms.events_ns), text))
    least_ns = _WORTH_ADVICE * drift.makespan_ns
    found = [text for size_ns, text in sorted(steps, reverse=True) if size_ns > least_ns]
    if drift.adherence.applied is False:
        return ["First apply the plan with `streamplan export`, or give the plan that did run.", *found]
    if not found and abs(drift.makespan_ns - drift.predicted_ns) <= least_ns:
        return [f"Nothing: the prediction holds within {_WORTH_ADVICE:.0%}."]
    return [*found, "`streamplan tune` runs several plans, corrects the costs and keeps the fastest."]


def to_json(drift: Drift) -> dict[str, Any]:
    playback, kept, costs = drift.playback, drift.adherence, drift.event_costs
    name = playback.name

    def breaches(some: Sequence[Breach]) -> list[dict[str, Any]]:
        return [{"from": name(first), "to": name(second), "early_us": to_us(ns)} for first, second, ns in some]

    def times(one: Any) -> dict[str, float]:
        return {f"{key}_us": to_us(getattr(one, f"{key}_ns")) for key in ("predicted", "measured", "effect")}

    return {
        "measured_us": to_us(drift.makespan_ns),
        "predicted_us": to_us(drift.predicted_ns),
        "resimulated_us": to_us(drift.resimulated_ns),
        "source": drift.observed.source,
        "steps_us": [to_us(ns) for ns in drift.observed.lengths_ns],
        "apportioned": drift.apportioned,
        "account": {term.removesuffix("ns") + "us": to_us(ns) for term, ns in drift.account._asdict().items()},
        "applied": kept.applied,
        "streams": {playback.lanes[lane].title: stream for lane, stream in sorted(kept.streams.items())},
        "moved": {name(op): stream for op, stream in kept.moved.items()},
        "reordered": list(map(name, kept.reordered)),
        "broken_edges": breaches(kept.broken_edges),
        "broken_events": breaches(kept.broken_events),
        "ops": [{"name": name(op.task), **times(op)} for op in drift.ops],
        "waits": [
            {"op": name(w.task), "after": None if w.after is None else name(w.after), "kind": w.kind, **times(w)}
            for w in drift.waits
        ],
        "critical_path": list(map(name, drift.critical_path)),
        "event_costs": costs
        and {"latency_us": to_us(costs.latency_ns), "wait_us": to_us(costs.wait_ns), "waits": costs.samples},
        "fused": sorted(drift.observed.fused),
        "missing": list(map(name, drift.missing)),
        "unmatched_us": {kernel: to_us(ns) for kernel, ns in _strays(drift).most_common()},
        "advice": advice(drift),
    }
