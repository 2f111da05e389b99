"""Reads a Chrome trace into plain records.

Kineto, the library behind `torch.profiler`, sets the vocabulary. The traces of Ascend's profiler, ONNX Runtime and
`run --trace` are read into the same records.
"""

import math
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from sys import intern
from types import MappingProxyType
from typing import Any, NamedTuple

from streamplan.formats.json_stream import json_items, value_in
from streamplan.formats.text_stream import TextStream
from streamplan.models.errors import InputError, listing, quote, warn
from streamplan.models.limits import MAX_UNITS
from streamplan.profiles.device.tasks import (
    ASCEND,
    COPY,
    CUDA,
    FILL,
    HOST,
    ONNX_RUNTIME,
    OWN_OP,
    OWN_RUN,
    OWN_SOURCE,
    OWN_TRANSFER,
    TRANSFER,
    UNKNOWN,
    TaskKind,
    unit_named,
)

Args = Mapping[str, Any]
_NO_ARGS: Args = MappingProxyType({})
_MOVES = {"gpu_memcpy": COPY, "memcpy": COPY, "gpu_memset": FILL, "memset": FILL}
_OTHER_DEVICES = {"mtia_ccp_events": "MTIA", "hpu_op": "HPU"}
_NO_WORK = {"python_function", "trace", "overhead", "session", "api", "cuda_profiler_range", "cuda_event"}
_WHOLE = re.compile(r"([0-9]{1,20})(\.0*)?")
_STEP = re.compile(r"ProfilerStep#([0-9]+)|model_run")


class DeviceTask(NamedTuple):
    """A kernel, a copy or a fill; `kind.unit` says which. In a trace with no device it is an operator of the host."""

    kind: TaskKind
    device: str
    stream: str
    start_ns: int
    duration_ns: int
    correlation: int | None = None
    """The key of its launch in `Trace.runtime_calls`. All tasks of a captured graph share one."""
    args: Args = _NO_ARGS

    @property
    def end_ns(self) -> int:
        return self.start_ns + self.duration_ns


class HostCall(NamedTuple):
    """A span on a thread of the host: an operator, an annotation, or a call of the device's runtime."""

    name: str
    thread: str
    start_ns: int
    duration_ns: int
    correlation: int | None = None
    args: Args = _NO_ARGS

    @property
    def end_ns(self) -> int:
        return self.start_ns + self.duration_ns


class SyncRecord(NamedTuple):
    """A `cuda_sync` record, which says what the runtime call with the same correlation waited for."""

    kind: str
    """`Stream Wait Event`, `Stream Sync`, `Event Sync` or `Context Sync`."""
    device: str
    stream: str | None
    correlation: int | None
    awaited_stream: str | None
    awaited_record: int | None
    """The correlation of the call that recorded the awaited event."""


@dataclass
class Trace:
    """One file's records. Each list is in the order of the starts. `args` are empty unless they were asked for."""

    source: str = ""
    """What took the trace."""
    chip: str | None = None
    sms: int | None = None
    """The GPU's number of multiprocessors, if the trace says."""
    rank: int | None = None
    tasks: list[DeviceTask] = field(default_factory=list)
    on_device: bool = True
    """If not, the tasks are the host's outermost operators."""
    total_us: float = 0.0
    """The sum of the tasks' durations, as they are written."""
    runtime_calls: dict[int, HostCall] = field(default_factory=dict)
    """Launches, synchronising calls, records and waits of events, and so on, by their correlation."""
    operators: list[HostCall] = field(default_factory=list)
    """ATen calls and the like, nested ones too."""
    annotations: list[HostCall] = field(default_factory=list)
    syncs: list[SyncRecord] = field(default_factory=list)
    steps: list[HostCall] = field(default_factory=list)
    """The steps as the host saw them. Each is named by its number."""
    device_steps: dict[str, list[tuple[int, str]]] = field(default_factory=dict)
    """For each device, the starts and the names of the steps that are marked on its own timeline."""

    def launch_of(self, task: DeviceTask) -> HostCall | None:
        return None if task.correlation is None else self.runtime_calls.get(task.correlation)

    def step_of(self, task: DeviceTask) -> str:
        """Name the step that launched a task. It is empty if the trace marks none, or the launch came before them."""
        launch = self.launch_of(task)
        if launch is None and task.correlation and self._correlations:
            # Correlations count the host's calls, so a launch that was not recorded came after the last one below it.
            if not (at := bisect_right(self._correlations, task.correlation)):
                return ""
            launch = self.runtime_calls[self._correlations[at - 1]]
        if launch and self.steps:
            at = bisect_right(self._host_steps, launch.start_ns, key=lambda step: step[0])
            return self.steps[at - 1].name if at else ""
        marks = self.device_steps.get(task.device) or self._host_steps
        return marks[max(1, bisect_right(marks, task.start_ns, key=lambda step: step[0])) - 1][1] if marks else ""

    def operators_of(self, task: DeviceTask) -> list[HostCall]:
        """List the operators during which a task was launched, from the outermost to the innermost."""
        launch = self.launch_of(task)
        return self.calls_around(launch.thread, launch.start_ns) if launch else []

    def calls_around(self, thread: str, time_ns: int) -> list[HostCall]:
        """List the operators of a thread that are running at a time, from the outermost to the innermost."""
        calls, parents = self._nesting.get(thread, ([], []))
        at, found = bisect_right(calls, time_ns, key=lambda call: call.start_ns) - 1, []
        while at >= 0:
            found += [calls[at]] * (time_ns <= calls[at].end_ns)
            at = parents[at]
        return found[::-1]

    @cached_property
    def _correlations(self) -> list[int]:
        return sorted(self.runtime_calls)

    @cached_property
    def _host_steps(self) -> list[tuple[int, str]]:
        return [(step.start_ns, step.name) for step in self.steps]

    @cached_property
    def _nesting(self) -> dict[str, tuple[list[HostCall], list[int]]]:
        """Each thread's operators, and the index of each one's caller."""
        threads: dict[str, tuple[list[HostCall], list[int]]] = defaultdict(lambda: ([], []))
        for call in self.operators:
            calls, parents = threads[call.thread]
            parent = len(calls) - 1
            while parent >= 0 and calls[parent].end_ns < max(call.end_ns, call.start_ns + 1):
                parent = parents[parent]
            calls.append(call)
            parents.append(parent)
        return threads


class _Event(NamedTuple):
    name: str
    category: str
    process: str
    thread: str
    start_ns: int
    duration_ns: int
    args: Args


class _Collector:
    """Sorts events into records. Which of them are the device's tasks is known only at the end."""

    def __init__(self, with_args: bool) -> None:
        self.trace, self.with_args = Trace(), with_args
        self.tasks: dict[str, list[DeviceTask]] = defaultdict(list)
        """By their source; for events of no known category, by their process."""
        self.written_us: dict[str, Decimal] = defaultdict(Decimal)
        self.npus: dict[str, None] = {}
        self.unread: dict[str, Counter[str]] = defaultdict(Counter)
        self.hosts: set[str] = set()
        self.nodes: list[DeviceTask] = []
        self.node_runs: dict[str, int] = {}
        """For each node of ONNX Runtime, the correlation that its latest run was given."""
        self.arrows: dict[str, int] = {}
        self.arrivals: dict[tuple[str, str, int], int] = {}
        """On an NPU a flow arrow leads from the launch to the task: by the task's place, the arrow."""
        self.kinds: dict[TaskKind, TaskKind] = {}

    def add(self, raw: dict[str, Any]) -> None:
        phase, name, args = raw.get("ph"), str(raw.get("name", "")), raw.get("args") or _NO_ARGS
        category = str(raw.get("cat", "")).lower()
        if phase == "M" and name == "process_name" and args.get("name") == "Ascend Hardware":
            self.npus[str(raw.get("pid"))] = None
        if phase != "X" and not (category == "async_npu" and phase in ("s", "f")):
            return
        start, duration = _span_us(raw["ts"], raw.get("dur", 0))
        place = intern(str(raw.get("pid"))), intern(str(raw.get("tid", "")))
        event = _Event(intern(name), category, *place, round(start * 1000), round(duration * 1000), args)
        if phase != "X":
            self._add_arrow(event, str(raw["id"]), phase == "s")
        elif not (self._add_step(event) or self._add_host_event(event)):
            source, task = self._task(event)
            self.tasks[source].append(task)
            self.written_us[source] += duration

    def _add_arrow(self, event: _Event, arrow: str, leaves: bool) -> None:
        number = self.arrows.setdefault(arrow, len(self.arrows) + 1)
        if leaves:
            self.trace.runtime_calls[number] = HostCall("launch", event.thread, event.start_ns, 0, number)
        else:
            self.arrivals[event.process, event.thread, event.start_ns] = number

    def _add_step(self, event: _Event) -> bool:
        if not ((step := _STEP.fullmatch(event.name)) or event.category == OWN_RUN):
            return False
        name = (step and step[1]) or str(len(self.trace.steps))
        if event.category == "gpu_user_annotation":
            self.trace.device_steps.setdefault(event.process, []).append((event.start_ns, name))
        else:
            self.trace.steps.append(HostCall(name, event.thread, event.start_ns, event.duration_ns))
        return True

    def _add_host_event(self, event: _Event) -> bool:
        category, args, trace = event.category, event.args, self.trace
        if category in ("cpu_op", "operator"):
            self.hosts.add(event.process)
            trace.operators.append(self._call(event))
        elif category == "user_annotation":
            trace.annotations.append(self._call(event))
        elif category.endswith(("runtime", "_driver")):
            if (correlation := _number(args.get("correlation"))) is not None:
                trace.runtime_calls.setdefault(correlation, self._call(event, correlation))
        elif "aclrtSynchronize" in event.name:
            number = self.arrows.setdefault(f"sync {event.thread} {event.start_ns}", len(self.arrows) + 1)
            trace.runtime_calls[number] = self._call(event, number)
        elif category == "cuda_sync":
            trace.syncs.append(_sync_record(event))
        elif category == "node":
            self._add_node(event)
        else:
            return category in _NO_WORK or category == "gpu_user_annotation"
        return True

    def _add_node(self, event: _Event) -> None:
        if "_fence_" in event.name:
            return
        name = event.name.removesuffix("_kernel_time")
        number = self.node_runs[event.name] = len(self.nodes) + 1
        self.trace.runtime_calls[number] = self._call(event, number)
        kind = TaskKind(name, str(event.args.get("op_name", name)), HOST)
        self.nodes.append(DeviceTask(kind, "", event.thread, event.start_ns, event.duration_ns))

    def _call(self, event: _Event, correlation: int | None = None) -> HostCall:
        args = event.args if self.with_args else _NO_ARGS
        return HostCall(event.name, event.thread, event.start_ns, event.duration_ns, correlation, args)

    def _task(self, event: _Event) -> tuple[str, DeviceTask]:
        name, category, device, stream, start_ns, duration_ns, args = event
        correlation = _number(args.get("correlation"))
        if category in (OWN_OP, OWN_TRANSFER):
            source, device = OWN_SOURCE, ""
            kind = TaskKind(name, str(args.get("type") or name), HOST if category == OWN_OP else TRANSFER)
        elif category == "kernel" and ("parent_name" in args or "grid_x" in args):
            source, kind, stream = ONNX_RUNTIME, runtime_kernel(name, args), str(args.get("stream", stream))
            correlation = self.node_runs.get(str(args.get("parent_name")))
        elif category == "kernel" or category in _MOVES:
            source, device, stream = CUDA, str(args.get("device", device)), str(args.get("stream", stream))
            moved = min(2**50, _number(args.get("bytes")) or 0)
            kind = TaskKind(name, name, _MOVES.get(category, CUDA), _blocks(args.get("grid", (0,))), 0, moved)
        elif category in _OTHER_DEVICES:
            source, kind = _OTHER_DEVICES[category], TaskKind(name, name, UNKNOWN)
        else:
            source, kind = f"process {device}", TaskKind(name, name, unit_named(str(args.get("Task Type", ""))))
            self.unread[device][category] += 1
        kept = args if self.with_args else _NO_ARGS
        kind = self.kinds.setdefault(kind, kind)
        return source, DeviceTask(kind, intern(device), intern(stream), start_ns, duration_ns, correlation, kept)

    def finish(self, path: Path) -> Trace:
        trace = self.trace
        for calls in (trace.operators, trace.annotations, trace.steps):
            calls.sort(key=lambda call: (call.start_ns, -call.duration_ns))
        for marks in trace.device_steps.values():
            marks.sort()
        trace.source, sources = self._device_sources()
        if sources:
            trace.tasks = [task for source in sources for task in self.tasks[source]]
            trace.total_us = float(sum(self.written_us[source] for source in sources))
        else:
            self._take_the_hosts_tasks(path)
        if self.arrivals:
            arrow_of = self.arrivals.get
            trace.tasks = [t._replace(correlation=arrow_of((t.device, t.stream, t.start_ns))) for t in trace.tasks]
        trace.tasks.sort(key=lambda task: task.start_ns)
        return trace

    def _device_sources(self) -> tuple[str, list[str]]:
        """Name the profiler, and the keys of `tasks` that hold its device's."""
        if npus := self.npus or dict.fromkeys(process for process, _, _ in self.arrivals):
            return ASCEND, [f"process {process}" for process in npus]
        titles = {OWN_SOURCE: OWN_SOURCE, ONNX_RUNTIME: f"{ONNX_RUNTIME} on a GPU"}
        titles |= {device: f"torch.profiler on {device}" for device in (CUDA, *_OTHER_DEVICES.values())}
        return next(((title, [source]) for source, title in titles.items() if source in self.tasks), ("", []))

    def _take_the_hosts_tasks(self, path: Path) -> None:
        trace = self.trace
        trace.source, trace.on_device = ONNX_RUNTIME if self.nodes else "torch.profiler on CPU", False
        trace.tasks = outermost(self.nodes or map(host_task, trace.operators))
        trace.total_us = sum(task.duration_ns for task in trace.tasks) / 1000
        others = sum((own for process, own in self.unread.items() if process not in self.hosts), Counter[str]())
        if others and trace.operators:
            warn(
                f"{path}: only the host's operators are read, and not its {others.total()} events of "
                f"{listing(sorted(others))}, which may be a device's; these times are not the device's"
            )


def host_task(call: HostCall) -> DeviceTask:
    return DeviceTask(
        TaskKind(call.name, call.name, HOST), "", call.thread, call.start_ns, call.duration_ns, None, call.args
    )


def outermost(tasks: Iterable[DeviceTask]) -> list[DeviceTask]:
    """Drop the host's tasks that lie within another on their thread, as an op's time covers the ops that it calls."""
    busy_until: dict[str, int] = {}
    kept = []
    for task in sorted(tasks, key=lambda task: (task.start_ns, -task.duration_ns)):
        if task.start_ns >= busy_until.get(task.stream, task.start_ns):
            busy_until[task.stream] = task.end_ns
            kept.append(task)
    return kept


def runtime_kernel(name: str, args: Args) -> TaskKind:
    """Describe a `Kernel` event of ONNX Runtime. It goes by the name of the node that launched it."""
    node = str(args.get("parent_name") or name).removesuffix("_kernel_time")
    unit = COPY if name.lower().startswith("memcpy") else FILL if name.lower().startswith("memset") else CUDA
    blocks = _blocks([args.get(f"grid_{axis}", 1) for axis in "xyz"]) if unit == CUDA and "grid_x" in args else 0
    return TaskKind(node, str(args.get("op_name") or name), unit, blocks)


def _sync_record(event: _Event) -> SyncRecord:
    args = event.args
    streams = (_number(args.get(key)) for key in ("stream", "wait_on_stream"))
    own, awaited = (None if stream in (None, 2**32 - 1) else str(stream) for stream in streams)
    return SyncRecord(
        str(args.get("cuda_sync_kind", event.name)),
        str(args.get("device", event.process)),
        own,
        _number(args.get("correlation")),
        awaited,
        _number(args.get("wait_on_cuda_event_record_corr_id")),
    )


def _number(value: object) -> int | None:
    """Return an id or a count, which another tool may have saved as `"7"` or `7.0`. Kineto writes -1 for none."""
    if isinstance(value, int):
        return value if value >= 0 else None
    digits = None if value is None else _WHOLE.fullmatch(str(value))
    return int(digits[1]) if digits else None


def _span_us(start: Any, duration: Any) -> tuple[Decimal, Decimal]:
    """Return an event's start and duration. Raise ValueError unless its end fits 64 bits as nanoseconds."""
    start, duration = Decimal(start), Decimal(duration)
    if not (start.is_finite() and 0 <= duration < 10**12 and abs(start) < 9 * 10**15):
        raise ValueError("a time is out of range")
    return start, duration


def _blocks(grid: Any) -> int:
    """Count the blocks of a CUDA grid. The range is checked first, since `int` of `1e999999` takes many seconds."""
    if len(grid) > 3 or not all(0 <= Decimal(size) < 2**32 for size in grid):
        raise ValueError("a grid is out of range")
    return math.prod(map(int, grid))


def is_trace(head: str) -> bool:
    """Whether a text begins as a Chrome trace may."""
    return bool(re.match(r'\s*(\[\s*\{|\{(?s:.*)"traceEvents")', head))


def read_trace(
    stream: TextStream, path: Path, with_args: bool = False, tick: Callable[[], None] = lambda: None
) -> Trace:
    """Read a trace. `with_args` keeps each event's arguments, which take most of the memory."""
    collector, around = _Collector(with_args), list[str]()
    for event in json_items(stream, "traceEvents", path, tick, around):
        try:
            collector.add(event)
        except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError):
            name = event.get("name") if isinstance(event, dict) else event
            raise InputError(
                f"{path}: the event {quote(name)} has no usable time or arguments; export it again"
            ) from None
    trace = collector.finish(path)
    _describe_machine(trace, "".join(around))
    return trace


def _describe_machine(trace: Trace, text: str) -> None:
    """Set the rank, and the chip of the first device that ran a task, from the text around the events."""
    group, listed = value_in(text, "distributedInfo"), value_in(text, "deviceProperties")
    trace.rank = _number(group.get("rank")) if isinstance(group, dict) else None
    devices = [device for device in listed if isinstance(device, dict)] if isinstance(listed, list) else []
    if devices and trace.on_device and trace.tasks:
        used = next((device for device in devices if str(device.get("id")) == trace.tasks[0].device), devices[0])
        trace.chip, trace.sms = (
            str(used.get("name", "")) or None,
            min(_number(used.get("numSms")) or 0, MAX_UNITS) or None,
        )
