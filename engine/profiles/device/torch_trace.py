"""Reads a `torch.profiler` trace, and names its tasks after the ops of an exported graph.

The trace knows only operator types, such as `aten::linear`. But an eager run calls them in the graph's order, so the
two lists are aligned; and each kernel belongs to the call during which it was launched.
"""

import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import groupby
from pathlib import Path
from typing import Any

from streamplan.formats.text_stream import open_text
from streamplan.models.graph import Graph
from streamplan.models.op import Op
from streamplan.profiles.device.database import is_database
from streamplan.profiles.device.tasks import CUDA, HOST, UNKNOWN, TaskKind, TaskPlace, Tasks, unit_named
from streamplan.profiles.device.trace import blocks_of, chip_of, outermost, read_events, span_us
from streamplan.profiles.device.typical import period_of

_Kernel = tuple[TaskKind, int, int, str]
"""(what it is, its start and duration in ns, its stream)"""


class _Events:
    def __init__(self) -> None:
        self.calls: list[tuple[int, int, TaskKind, str]] = []
        self.steps: list[int] = []
        self.launched_at: dict[object, int] = {}
        self.kernels: dict[object, list[_Kernel]] = defaultdict(list)
        self.arrivals: dict[object, object] = {}
        """On an NPU a flow arrow leads from the launch to the task: by the task's place, the arrow."""
        self.npu_tasks: dict[object, _Kernel] = {}

    def add(self, event: dict[str, Any]) -> None:
        if (phase := event.get("ph")) not in ("X", "s", "f"):
            return
        name, category, args = str(event.get("name")), str(event.get("cat", "")).lower(), event.get("args") or {}
        start_ns, duration_ns = (round(time * 1000) for time in span_us(event.get("ts", 0), event.get("dur", 0)))
        place, stream = (event.get("pid"), event.get("tid"), start_ns), str(event.get("tid", ""))
        if category == "async_npu" and phase == "s":
            self.launched_at["npu", str(event["id"])] = start_ns
        elif category == "async_npu":
            self.arrivals[place] = "npu", str(event["id"])
        elif phase != "X":
            return
        elif name.startswith("ProfilerStep#"):
            self.steps += [start_ns] * (category != "gpu_user_annotation")
        elif category == "cpu_op" and "::" in name:
            self.calls.append((start_ns, duration_ns, TaskKind(name, name, HOST), str(event.get("tid"))))
        elif category in ("cuda_runtime", "cuda_driver"):
            self.launched_at[args.get("correlation")] = start_ns
        elif category in ("kernel", "gpu_memcpy", "gpu_memset"):
            kind = (
                TaskKind(name, name, CUDA, blocks_of(args["grid"])) if "grid" in args else TaskKind(name, name, "COPY")
            )
            self.kernels[args.get("correlation")].append((kind, start_ns, duration_ns, stream))
        elif "Task Type" in args:
            self.npu_tasks[place] = (
                TaskKind(name, name, unit_named(str(args["Task Type"]))),
                start_ns,
                duration_ns,
                stream,
            )


def read_for(graph: Graph, path: Path, orders: Sequence[Sequence[int]] = ()) -> Tasks | None:
    """Read the tasks. Return None unless the graph is PyTorch's and the path holds a trace with its operators.

    The ops may have been called in one of `orders` instead of the graph's. The first of those that fit best counts.
    """
    if not any((op.type or "").startswith("aten.") for op in graph.ops):
        return None
    if os.path.isdir(path):
        path = max([*path.rglob("trace_view.json"), *path.rglob("*.trace.json*")], default=path)
        if path.is_dir():
            return None
    if is_database(path):
        return None
    events = _Events()
    with open_text(path) as stream:
        if not stream.head.lstrip().startswith(("[", "{")):
            return None
        read_events(stream, path, events.add, lambda: None)
    for place, arrow in events.arrivals.items():
        events.kernels[arrow] += [events.npu_tasks[place]] if place in events.npu_tasks else []
    return _named(graph, events, chip_of(stream.head), [*orders, graph.order]) if events.calls else None


def _named(graph: Graph, events: _Events, chip: str | None, orders: Sequence[Sequence[int]]) -> Tasks:
    calls, on_device = outermost(events.calls), any(events.kernels.values())
    starts, launched = [start_ns for start_ns, *_ in calls], defaultdict[int, list[_Kernel]](list)
    for key, kernels in events.kernels.items():
        at = bisect_right(starts, when := events.launched_at.get(key, -1)) - 1
        if at >= 0 and when <= calls[at][0] + calls[at][1]:
            launched[at] += kernels
    kinds = [_bare(kind.name.partition("::")[2]) for _, _, kind, _ in calls]
    events.steps.sort()
    period = period_of(kinds)
    step_of = [
        bisect_right(events.steps, start_ns) if events.steps else at // period for at, start_ns in enumerate(starts)
    ]
    device = "CPU" if not on_device else "an NPU" if events.arrivals else "CUDA"
    tasks, aligned = Tasks(source=f"torch.profiler on {device}", chip=chip), dict[tuple[str, ...], dict[int, str]]()
    for step, group in groupby(range(len(calls)), step_of.__getitem__):
        rows = list(group)
        if (seen := tuple(kinds[at] for at in rows)) not in aligned:
            aligned[seen] = max((_aligned(seen, [graph.ops[at] for at in order]) for order in orders), key=len)
        for place, at in enumerate(rows):
            start_ns, duration_ns, kind, thread = calls[at]
            own = [(kind, start_ns, duration_ns, thread)]
            if on_device:
                own = launched[at] or [(kind._replace(unit=UNKNOWN), start_ns, 0, "")]
            for kernel, began_ns, kernel_ns, stream in own:
                tasks.add(kernel._replace(name=aligned[seen].get(place, kind.name)), TaskPlace("", str(step), stream))
                tasks.start_ns.append(began_ns)
                tasks.duration_ns.append(kernel_ns)
    return tasks


def _aligned(seen: Sequence[str], ops: Sequence[Op]) -> dict[int, str]:
    wanted = [_bare([*(op.type or "").split("."), ""][1]) for op in ops]
    if list(seen) == wanted:  # The usual case. The matcher's time grows with the square of the length.
        return {at: op.name for at, op in enumerate(ops)}
    blocks = SequenceMatcher(None, seen, wanted, autojunk=False).get_matching_blocks()
    return {first + at: ops[second + at].name for first, second, size in blocks for at in range(size)}


def _bare(kind: str) -> str:
    """Drop the underscore of an in-place call, which export may turn into a plain one."""
    return kind.strip("_")
