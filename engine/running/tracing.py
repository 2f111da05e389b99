"""Records one typical run of a plan on a CPU as a Chrome trace."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from streamplan.models.graph import Graph
from streamplan.models.plan import Plan
from streamplan.models.values import to_us
from streamplan.profiles.device.tasks import OWN_OP, OWN_RUN, OWN_TRANSFER
from streamplan.running.backend import Model
from streamplan.running.planned import planned
from streamplan.running.segments import Segmentation
from streamplan.running.threads import StepTiming
from streamplan.running.timing import wait_for_idle_threads
from streamplan.running.wiring import ChannelReceive, ChannelSend, SegmentCall
from streamplan.system.collector import collector_relaxed

MAX_RUNS = 31


class TracedRun(NamedTuple):
    start_ns: int
    finish_ns: int
    step_timings: Sequence[StepTiming]


def typical_run(model: Model, plan: Plan, warmups: int, repeats: int, typical_ns: int) -> TracedRun:
    """Trace a few runs and return the one nearest `typical_ns`. They are extra, so timed repeats read no clock."""
    step_timings: list[StepTiming] = []
    runs = []
    with planned(model, plan, step_timings)() as run, collector_relaxed():
        wait_for_idle_threads()
        for _ in range(warmups + min(repeats, MAX_RUNS)):
            start_ns = time.perf_counter_ns()
            outputs = run()
            runs.append(TracedRun(start_ns, time.perf_counter_ns(), step_timings.copy()))
            step_timings.clear()
            del outputs
    return min(runs[warmups:], key=lambda one: abs(one.finish_ns - one.start_ns - typical_ns))


def chrome_trace(graph: Graph, plan: Plan, run: TracedRun) -> dict[str, Any]:
    """Build the trace. A segment's ops share its time in proportion to their durations in `graph`."""
    stream_of = {op: number for number, stream in enumerate(plan.streams) for op in stream.ops}
    lanes = {(stream.device, at): f"stream {at}" for at, stream in enumerate(plan.streams) if stream.ops}
    events = []

    def add(name: str, category: str, lane: tuple[int, int], start_ns: int, finish_ns: int, **args: object) -> None:
        times = {"ts": to_us(start_ns - run.start_ns), "dur": to_us(finish_ns - start_ns)}
        events.append({"name": name, "cat": category, "ph": "X", "pid": lane[0], "tid": lane[1], **times, "args": args})

    calls = [timed for timed in run.step_timings if isinstance(timed.action, SegmentCall)]
    for segment, (action, start_ns, finish_ns) in enumerate(sorted(calls, key=lambda timed: timed.start_ns)):
        assert isinstance(action, SegmentCall)
        ops = [graph.ops[graph.index[name]] if name in graph.index else None for name in action.ops]
        weights = [op.duration_ns if op else 0 for op in ops]
        sums = list(accumulate(weights if any(weights) else [1] * len(ops), initial=0))
        cuts = pairwise(start_ns + (finish_ns - start_ns) * part // sums[-1] for part in sums)
        stream = stream_of[action.ops[0]]
        timing = "measured" if len(ops) == 1 else f"estimated: a share of a segment of {len(ops)} ops"
        for name, op, cut in zip(action.ops, ops, cuts, strict=True):
            lane = plan.streams[stream].device, stream
            add(name, OWN_OP, lane, *cut, type=op.type if op else None, segment=segment, timing=timing)
    for channel, number, start_ns, finish_ns in _transfers(plan, run.step_timings):
        transfer = plan.transfers[number]
        lane = transfer.source, len(plan.streams) + 1 + channel
        lanes[lane] = f"link {transfer.source} to {transfer.target}"
        add(f"transfer {number}", OWN_TRANSFER, lane, start_ns, finish_ns)
    lane = min(lanes, default=(0, 0))[0], len(plan.streams)
    lanes[lane] = "whole run"
    add(graph.name, OWN_RUN, lane, run.start_ns, run.finish_ns)
    names: list[dict[str, Any]] = [
        *({"name": "process_name", "pid": d, "args": {"name": f"device {d}"}} for d in sorted({d for d, _ in lanes})),
        *({"name": "thread_name", "pid": d, "tid": t, "args": {"name": title}} for (d, t), title in lanes.items()),
    ]
    return {"displayTimeUnit": "ns", "traceEvents": [*({"ph": "M"} | one for one in names), *events]}


def _transfers(plan: Plan, step_timings: Sequence[StepTiming]) -> Iterator[tuple[int, int, int, int]]:
    """Yield (channel, transfer, start, finish). A transfer starts once it is sent and the one before has arrived."""
    sent, arrived = defaultdict[int, list[int]](list), defaultdict[int, list[int]](list)
    for action, start_ns, finish_ns in step_timings:
        if isinstance(action, ChannelSend):
            sent[action.channel].append(start_ns)
        elif isinstance(action, ChannelReceive):
            arrived[action.channel].append(finish_ns)
    for channel, carried in enumerate(Segmentation(plan).channels):
        for at, number in enumerate(carried):
            yield channel, number, max(sent[channel][at], arrived[channel][at - 1] if at else 0), arrived[channel][at]
