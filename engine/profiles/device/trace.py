"""Reads Chrome traces: Ascend's `trace_view.json`, and those of `torch.profiler`, ONNX Runtime and `run --trace`."""

import math
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar

from streamplan.formats.text_stream import TextStream, json_items
from streamplan.models.errors import InputError, quote
from streamplan.profiles.device.tasks import (
    ASCEND,
    CUDA,
    HOST,
    OWN_OP,
    OWN_RUN,
    OWN_SOURCE,
    OWN_TRANSFER,
    TRANSFER,
    ReadProgress,
    TaskKind,
    TaskPlace,
    Tasks,
    unit_named,
)

Time = TypeVar("Time", int, Decimal)
_Span = tuple[Decimal, Decimal, TaskKind, str]
"""(start and duration in us, what it is, its stream)"""


class _Trace:
    """Collects the spans that may turn out to be tasks. Which process is the device may be said only at the end."""

    def __init__(self) -> None:
        self.by_process: dict[str, list[_Span]] = defaultdict(list)
        self.by_category: dict[str, list[_Span]] = defaultdict(list)
        self.devices: list[str] = []
        self.steps: list[tuple[Decimal, str]] = []
        self.run_ns: tuple[int, int] | None = None
        self._kinds: dict[TaskKind, TaskKind] = {}

    def add(self, event: dict[str, Any]) -> None:
        name, args = str(event.get("name", "")), event.get("args") or {}
        if event.get("ph") == "M" and name == "process_name" and args.get("name") == "Ascend Hardware":
            self.devices.append(str(event.get("pid")))
        if event.get("ph") != "X":
            return
        category, (start, duration) = str(event.get("cat", "")).lower(), span_us(event["ts"], event.get("dur", 0))
        if step := re.fullmatch(r"ProfilerStep#([0-9]+)|model_run", name):
            self.steps.append((start, step[1] or str(len(self.steps))))
            return
        if category == OWN_RUN:
            self.steps.append((start, str(len(self.steps))))
            self.run_ns = round(start * 1000), round((start + duration) * 1000)
            return
        if category in (OWN_OP, OWN_TRANSFER):
            unit = HOST if category == OWN_OP else TRANSFER
            kind, spans = TaskKind(name, str(args.get("type") or name), unit), self.by_category[OWN_OP]
        elif category == "kernel":
            kind, spans = (
                TaskKind(name, name, CUDA, blocks_of(args.get("grid", (0,)))),
                self.by_category[category],
            )
        elif category in ("cpu_op", "node"):
            name = name.removesuffix("_kernel_time")
            kind, spans = TaskKind(name, str(args.get("op_name", name)), HOST), self.by_category[category]
        else:
            kind, spans = (
                TaskKind(name, name, unit_named(str(args.get("Task Type", "")))),
                self.by_process[str(event.get("pid"))],
            )
        spans.append((start, duration, self._kinds.setdefault(kind, kind), str(event.get("tid", ""))))

    def tasks(self) -> tuple[str, list[tuple[str, list[_Span]]]]:
        """Return the profiler's name, and the tasks of each device."""
        if self.devices:
            ranks = list(dict.fromkeys(self.devices))
            return ASCEND, [(str(at) * (len(ranks) > 1), self.by_process[pid]) for at, pid in enumerate(ranks)]
        if own := self.by_category[OWN_OP]:
            return OWN_SOURCE, [("", own)]
        if kernels := self.by_category["kernel"]:
            return "torch.profiler on CUDA", [("", kernels)]
        if nodes := self.by_category["node"]:
            return "ONNX Runtime", [("", outermost([span for span in nodes if "_fence_" not in span[2].name]))]
        return "torch.profiler on CPU", [("", outermost(self.by_category["cpu_op"]))]


def span_us(start: Any, duration: Any) -> tuple[Decimal, Decimal]:
    """Return an event's start and duration. Raise ValueError unless its end fits 64 bits as nanoseconds."""
    start, duration = Decimal(start), Decimal(duration)
    if not (start.is_finite() and 0 <= duration < 10**12 and abs(start) < 9 * 10**15):
        raise ValueError("a time is out of range")
    return start, duration


def blocks_of(grid: Any) -> int:
    """Count the blocks of a CUDA grid. The range is checked first, since `int` of `1e999999` takes many seconds."""
    if len(grid) > 3 or not all(0 <= Decimal(size) < 2**32 for size in grid):
        raise ValueError("a grid is out of range")
    return math.prod(map(int, grid))


def outermost(spans: Sequence[tuple[Time, Time, TaskKind, str]]) -> list[tuple[Time, Time, TaskKind, str]]:
    """Drop the spans that lie within another on their thread, as an op's time covers the ops that it calls."""
    busy_until: dict[str, Time] = {}
    kept = []
    for span in sorted(spans, key=lambda span: (span[0], -span[1])):
        if span[0] >= busy_until.get(span[3], span[0]):
            busy_until[span[3]] = span[0] + span[1]
            kept.append(span)
    return kept


def chip_of(head: str) -> str | None:
    chip = re.search(r'"deviceProperties"\s*:\s*\[\s*\{[^{}]*?"name"\s*:\s*"([^"]+)"', head)
    return chip[1] if chip else None


def read_events(
    stream: TextStream, path: Path, add: Callable[[dict[str, Any]], None], tick: Callable[[], None]
) -> None:
    """Pass each event of a trace to `add`. If that fails, the error names the event."""
    for event in json_items(stream, "traceEvents", path, tick):
        try:
            add(event)
        except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError):
            name = event.get("name") if isinstance(event, dict) else event
            raise InputError(
                f"{path}: the event {quote(name)} has no usable time or arguments; export it again"
            ) from None


def read(stream: TextStream, path: Path, tasks: Tasks, rank: str, progress: ReadProgress) -> bool:
    """Add the file's tasks. False if it is no trace."""
    if not re.match(r'\s*(\[\s*\{|\{(?s:.*)"traceEvents")', stream.head):
        return False
    trace = _Trace()
    read_events(stream, path, trace.add, lambda: progress(0.9 * stream.share_read))
    tasks.source, devices = trace.tasks()
    tasks.chip = chip_of(stream.head)
    tasks.run_ns = trace.run_ns if len(trace.steps) == 1 else None
    trace.steps.sort()
    begins = [begin for begin, _ in trace.steps]
    for device, spans in devices:
        for start, duration, kind, lane in spans:
            step = trace.steps[max(0, bisect_right(begins, start) - 1)][1] if begins else ""
            tasks.add(kind, TaskPlace("/".join(filter(None, (rank, device))), step, lane))
            tasks.start_ns.append(round(start * 1000))
            tasks.duration_ns.append(round(duration * 1000))
        tasks.total_us += float(sum(duration for _, duration, _, _ in spans))
    return True
