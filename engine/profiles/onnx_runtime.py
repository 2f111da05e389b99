"""Reads ONNX Runtime's profile: Chrome trace events, one for each run and one for each node of each run."""

import statistics
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from streamplan.formats.json_text import parse_json
from streamplan.formats.text import head_text
from streamplan.importers.source import Kernel, Tensor, check_shape
from streamplan.models.errors import InputError, warn
from streamplan.models.limits import MAX_DURATION_NS
from streamplan.models.values import count, to_ns
from streamplan.profiles.device.kineto import runtime_kernel

_SUFFIX = "_kernel_time"
_CONTROL_FLOW = {"If", "Loop", "Scan", "SequenceMap", "BeamSearch", "GreedySearch", "Sampling"}
_CPU_PROVIDERS = {"CPU", "Dnnl", "Xnnpack", "ACL"}


@dataclass(frozen=True, slots=True)
class RuntimeProfile:
    """The kernels of one typical run."""

    kernels: tuple[Kernel, ...]
    """Each once, in the order in which they started."""
    device: str
    """`CPU`, or the runtime's word for what else ran the kernels."""
    runs: int
    """How many runs the durations are the median of."""
    blocks: Mapping[str, int] | None = None
    """The blocks of each node's largest kernel. None if the profile has only the host's times."""

    @property
    def on_cpu(self) -> bool:
        return self.device == "CPU"

    def describe(self, matched: str) -> str:
        runs = f"median of {self.runs} runs" if self.runs > 1 else "one run"
        return f"ONNX Runtime on {self.device} ({runs}, {matched} of the profile's time matched)"


class _Event(NamedTuple):
    start_ns: int
    thread: str
    provider: str
    threaded: bool
    kernel: Kernel
    device_ns: int = 0
    """The time of the GPU's kernels that it launched."""


def read_profile(data: bytes, where: str) -> RuntimeProfile:
    """Read each kernel's median duration over the profile's warm runs."""
    document = parse_json(data, where) if head_text(data).lstrip().startswith(("[", "{")) else None
    rows = document.get("traceEvents") if isinstance(document, dict) else document
    if not isinstance(rows, list) or not any(_category(row) in ("Session", "Node") for row in rows):
        raise InputError(
            f"{where}: it is not a profile; give --profile the file that ONNX Runtime's end_profiling() names"
        )
    events, spans, blocks = _read_events(rows, where)
    runs = _split(_outermost(events) if blocks is None else _on_device(_outermost(events)), sorted(spans))
    if not runs:
        raise InputError(f"{where}: it holds no whole run; run the model a few times before end_profiling()")
    runs = _steady(runs, where)
    if any(event.threaded for event in runs[-1]):
        warn(f"{where}: kernels ran on several threads, but each is planned as one core; set intra_op_num_threads = 1")
    others = sorted({event.provider for event in runs[-1]} - _CPU_PROVIDERS)
    return RuntimeProfile(_medians(runs), " and ".join(others) or "CPU", len(runs), blocks)


def _read_events(rows: Sequence[Any], where: str) -> tuple[list[_Event], list[tuple[int, int]], dict[str, int] | None]:
    """Return the nodes' events, the runs' spans and the nodes' blocks. A GPU's kernel follows its node in the file."""
    events, spans, latest, blocks = list[_Event](), [], dict[str, int](), dict[str, int]()
    for at, row in enumerate(rows):
        try:
            if _category(row) == "Node" and row["name"].endswith(_SUFFIX):
                latest[row["name"]] = len(events)
                events.append(_event(row))
            elif _category(row) == "Kernel" and (node := latest.get(row["args"].get("parent_name"))) is not None:
                kind = runtime_kernel(row["name"], row["args"])
                device_ns = count(events[node].device_ns + _time_ns(row["dur"]), "dur", most=MAX_DURATION_NS)
                events[node] = events[node]._replace(device_ns=device_ns)
                blocks[kind.name] = max(kind.blocks, blocks.get(kind.name, 0))
            elif _category(row) == "Session" and row["name"] == "model_run":
                spans.append((_time_ns(row["ts"]), _time_ns(row["ts"]) + _time_ns(row["dur"])))
        except (KeyError, TypeError, ValueError, AttributeError, ArithmeticError):
            raise InputError(
                f"{where}: event {at} lacks a valid name, ts, dur, op_name or shape; take the profile again"
            ) from None
    return events, spans, blocks or None


def _on_device(events: Sequence[_Event]) -> list[_Event]:
    """Give each node that the GPU ran the time of its kernels, instead of the time of launching them."""
    return [
        event
        if event.provider in _CPU_PROVIDERS and not event.device_ns
        else event._replace(kernel=replace(event.kernel, duration_ns=event.device_ns))
        for event in events
    ]


def _category(row: Any) -> Any:
    return row.get("cat") if isinstance(row, dict) else None


def _time_ns(microseconds: Any) -> int:
    return count(to_ns(float(microseconds)), "a time")


def _event(row: Any) -> _Event:
    args = row["args"]
    kernel = Kernel(
        row["name"].removesuffix(_SUFFIX),
        str(args["op_name"]),
        count(_time_ns(row["dur"]), "dur", most=MAX_DURATION_NS),
        int(args["node_index"]) if "node_index" in args else None,
        _tensors(args.get("input_type_shape", ())),
        _tensors(args.get("output_type_shape", ())),
    )
    stats = args.get("thread_scheduling_stats")
    threaded = isinstance(stats, dict) and bool(stats.get("sub_threads"))
    provider = args.get("provider", "CPU").removesuffix("ExecutionProvider")
    return _Event(_time_ns(row["ts"]), str(row.get("tid")), provider, threaded, kernel)


def _tensors(listed: Any) -> tuple[Tensor, ...]:
    tensors = tuple(Tensor(element.lower(), tuple(shape)) for entry in listed for element, shape in entry.items())
    for tensor in tensors:
        check_shape(tensor.shape)
    return tensors


def _outermost(events: Sequence[_Event]) -> list[_Event]:
    """Drop the events of subgraphs, whose time their node's own event holds. Only nesting tells them apart."""
    busy_until: dict[str, int] = {}
    outer, latest = list[_Event](), dict[str, int]()
    for event in sorted(events, key=lambda event: (event.start_ns, -event.kernel.duration_ns)):
        if event.start_ns < busy_until.get(event.thread, 0):
            at = latest[event.thread]
            outer[at] = outer[at]._replace(device_ns=outer[at].device_ns + event.device_ns)
            continue
        latest[event.thread] = len(outer)
        outer.append(event)
        if event.kernel.type in _CONTROL_FLOW:
            busy_until[event.thread] = event.start_ns + event.kernel.duration_ns
    return outer


def _split(events: Sequence[_Event], spans: Sequence[tuple[int, int]]) -> list[list[_Event]]:
    """Group the events by run. Those of a run that the end of the profile cut short are dropped."""
    starts = [start for start, _ in spans]
    runs: list[list[_Event]] = [[] for _ in spans]
    for event in events:
        at = bisect_right(starts, event.start_ns) - 1
        if at >= 0 and event.start_ns <= spans[at][1]:
            runs[at].append(event)
    return [run for run in runs if run]


def _steady(runs: Sequence[list[_Event]], where: str) -> list[list[_Event]]:
    """Keep the runs with the commonest shapes, without the first: it pays for allocation and cold caches."""
    shapes = [frozenset((event.kernel.name, event.kernel.outputs) for event in run) for run in runs]
    usual = Counter(reversed(shapes)).most_common(1)[0][0]
    alike = [run for run, its in zip(runs, shapes, strict=True) if its == usual]
    if len(alike) < len(runs):
        warn(f"{where}: its runs differ in shapes, so only {len(alike)} of {len(runs)} are used; profile one input")
    elif len(runs) == 1:
        warn(f"{where}: it holds one run, so its times include warm-up; profile four runs or more")
    return alike[1:] or alike


def _medians(runs: Sequence[Sequence[_Event]]) -> tuple[Kernel, ...]:
    samples: dict[tuple[str, int | None], list[Kernel]] = defaultdict(list)
    for run in runs:
        for event in run:
            samples[event.kernel.name, event.kernel.index].append(event.kernel)
    kernels = []
    for (name, index), same in samples.items():
        median_ns = round(statistics.median(kernel.duration_ns for kernel in same))
        kernels.append(Kernel(name, same[-1].type, median_ns, index, same[-1].inputs, same[-1].outputs))
    return tuple(kernels)
