"""Reads a `torch.profiler` trace, and names its tasks after the ops of an exported graph.

The trace knows only operator types, such as `aten::linear`. But an eager run calls them in the graph's order, so the
two lists are aligned; and each kernel belongs to the call during which it was launched.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import groupby
from pathlib import Path

from streamplan.models.graph import Graph
from streamplan.models.op import Op
from streamplan.profiles.device.files import read_traces
from streamplan.profiles.device.kineto import DeviceTask, Trace, host_task, outermost
from streamplan.profiles.device.tasks import ASCEND, UNKNOWN, TaskPlace, Tasks
from streamplan.profiles.device.typical import period_of


def read_for(graph: Graph, path: Path, orders: Sequence[Sequence[int]] = ()) -> Tasks | None:
    """Read the tasks. Return None unless the graph is PyTorch's and the path holds a trace with its operators.

    The ops may have been called in one of `orders` instead of the graph's. The first of those that fit best counts.
    """
    if not any((op.type or "").startswith("aten.") for op in graph.ops):
        return None
    tasks = Tasks()
    for rank, trace in read_traces(path):
        _add_named(graph, trace, [*orders, graph.order], tasks, rank)
    return tasks if len(tasks) else None


def launched_by(calls: Sequence[DeviceTask], trace: Trace) -> dict[int, list[DeviceTask]]:
    """Find each call's tasks. A launch on a thread with no operators, as NPUs have, goes by its time alone."""
    threads, launched = defaultdict[str | None, list[int]](list), defaultdict[int, list[DeviceTask]](list)
    for at, call in enumerate(calls):
        threads[call.stream].append(at)
        threads[None].append(at)
    for task in trace.tasks:
        if launch := trace.launch_of(task):
            own = threads.get(launch.thread) or threads[None]
            at = bisect_right(own, launch.start_ns, key=lambda call: calls[call].start_ns) - 1
            if at >= 0 and launch.start_ns <= calls[own[at]].end_ns:
                launched[own[at]].append(task)
    return launched


def _add_named(graph: Graph, trace: Trace, orders: Sequence[Sequence[int]], tasks: Tasks, rank: str) -> None:
    if not (calls := outermost(host_task(call) for call in trace.operators if "::" in call.name)):
        return
    launched = launched_by(calls, trace)
    kinds = [_bare(call.kind.name.partition("::")[2]) for call in calls]
    period, named = period_of(kinds), dict[tuple[str, ...], dict[int, str]]()
    step_of = [trace.step_of(call) if trace.steps else str(at // period) for at, call in enumerate(calls)]
    tasks.source = "torch.profiler on an NPU" if trace.source == ASCEND else trace.source
    tasks.chip = tasks.chip or trace.chip
    for step, group in groupby(range(len(calls)), step_of.__getitem__):
        rows = list(group)
        if (seen := tuple(kinds[at] for at in rows)) not in named:
            named[seen] = max((_op_names(seen, [graph.ops[at] for at in order]) for order in orders), key=len)
        for place, at in enumerate(rows):
            call = calls[at]
            idle = call._replace(kind=call.kind._replace(unit=UNKNOWN), stream="", duration_ns=0)
            for task in (launched[at] or [idle]) if trace.on_device else [call]:
                name = named[seen].get(place, call.kind.name)
                tasks.add(task.kind._replace(name=name), TaskPlace(rank, step, task.stream))
                tasks.start_ns.append(task.start_ns)
                tasks.duration_ns.append(task.duration_ns)


def _op_names(seen: Sequence[str], ops: Sequence[Op]) -> dict[int, str]:
    wanted = [_bare([*(op.type or "").split("."), ""][1]) for op in ops]
    return {at: ops[place].name for at, place in aligned(seen, wanted).items()}


def aligned(seen: Sequence[str], wanted: Sequence[str]) -> dict[int, int]:
    """Pair the positions of equal names in two lists, keeping their order."""
    # The matcher's time grows with the square of the length, so it is used only if the shared names differ.
    shared = set(seen).intersection(wanted)
    left, right = ([at for at, name in enumerate(names) if name in shared] for names in (seen, wanted))
    first, second = [seen[at] for at in left], [wanted[at] for at in right]
    if first == second:
        return dict(zip(left, right, strict=True))
    blocks = SequenceMatcher(None, seen, wanted, autojunk=False).get_matching_blocks()
    return {own + at: other + at for own, other, size in blocks for at in range(size)}


def _bare(kind: str) -> str:
    """Drop the underscore of an in-place call, which export may turn into a plain one."""
    return kind.strip("_")
