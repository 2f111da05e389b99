"""Builds one step's graph from an execution trace and the timed calls of the profiler's trace."""

import re
import statistics
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from streamplan.importers.collectives import is_collective
from streamplan.models.errors import InputError, quote, warn
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.op import Op
from streamplan.profiles.device.join import measured_op
from streamplan.profiles.device.tasks import COPY, HOST
from streamplan.profiles.device.torch_trace import aligned
from streamplan.profiles.device.typical import TimedTask
from streamplan.profiles.execution.accesses import Access, access_of, only_allocates
from streamplan.profiles.execution.dependencies import Dependencies
from streamplan.profiles.execution.nodes import TraceNode
from streamplan.profiles.execution.timing import TimedCall

MIN_PAIRED_SHARE = 0.8
MAX_NAME_CHARS = 80
_COMPILED = re.compile(r"Torch-Compiled Region|CompiledFunction|## Call CompiledFxGraph")
_PICKS = re.compile(r"embedding|index|gather|take")
_TO_NUMPY = "aten::resolve_conj"
"""All that the trace shows of `tolist` and `numpy`."""


def calls_of_one_step(roots: Sequence[TraceNode], where: object) -> list[TraceNode]:
    """List the outermost operators of the last whole step, or all of them if the trace marks no steps."""
    nodes = sorted((node for root in roots for node in root.walk(into_operators=False)), key=lambda node: node.id)
    marks = [node.id for node in nodes if node.name.startswith("ProfilerStep#")]
    steps: dict[int, list[TraceNode]] = defaultdict(list)
    for node in (node for node in nodes if node.is_operator):
        steps[bisect_right(marks, node.id)].append(node)
    if not steps:
        raise InputError(f"{where}: it holds no call of an operator; run the model while the observer is started")
    usual = statistics.median_high(map(len, steps.values()))
    return [calls for calls in steps.values() if len(calls) == usual][-1]


def paired_share(calls: Sequence[TraceNode], timed: Sequence[TimedCall]) -> float:
    """Return the share of either trace's operators that the other has in the same order, whichever is less."""
    names = [call.name for call in calls]
    known = set(names)
    seen = [call.name for call in timed if call.name in known or call.name.startswith("aten::")]
    return len(aligned(seen, names)) / max(len(seen), len(names))


def execution_graph(
    roots: Sequence[TraceNode],
    calls: Sequence[TraceNode],
    timed: Sequence[TimedCall],
    hardware: Hardware,
    where: object,
) -> Graph:
    """Make an op of each call that does work. On a device, views and the host's own arithmetic do none."""
    on_host = all(kind.unit == HOST for call in timed for kind, _ in call.kernels)
    compiled = _in_compiled_code(roots) if on_host else ()
    ops, barriers, order, seen = list[Op](), list[Op](), Dependencies(), Counter[str]()
    for call, run in _paired(calls, timed):
        access = access_of(call) if call else None
        if not ((run and run.kernels) or (call and access and _changes_data(call, access, on_host))):
            if access:
                order.allocate(access)
            continue
        ops.append(op := _op(call, access, run, seen, hardware))
        is_opaque = not call or call in compiled or call.hides_storage or call.name == _TO_NUMPY
        if call and access:
            feeds_host = _feeds_host(call, run.kernels if run else ())
            order.add(op.name, call, access, feeds_host=feeds_host, is_opaque=is_opaque)
        else:
            order.add_barrier(op.name)
        barriers += [op] * is_opaque
    if barriers:
        warn(
            f"{where}: it does not show all the tensors of {len(barriers)} of the {len(ops)} ops, such as "
            f"{quote(max(barriers, key=lambda op: op.duration_ns).name)}, so nothing is moved past those"
        )
    return Graph(tuple(ops), tuple(order.edges), hardware=hardware)


def _in_compiled_code(roots: Sequence[TraceNode]) -> Collection[TraceNode]:
    """Find the calls that `torch.compile` made. On a CPU, neither trace shows its own kernels between them."""
    regions = (node for root in roots for node in root.walk(into_operators=False) if _COMPILED.match(node.name))
    return {node for region in regions for node in region.walk(into_operators=False)}


def _paired(
    calls: Sequence[TraceNode], timed: Sequence[TimedCall]
) -> Iterator[tuple[TraceNode | None, TimedCall | None]]:
    """Merge the two lists in their order. An entry that only one of them has is paired with None."""
    place_of, done = aligned([run.name for run in timed], [call.name for call in calls]), 0
    for at, run in enumerate(timed):
        if (place := place_of.get(at)) is None:
            yield None, run
            continue
        yield from ((call, None) for call in calls[done:place])
        yield calls[place], run
        done = place + 1
    yield from ((call, None) for call in calls[done:])


def _changes_data(call: TraceNode, access: Access, on_host: bool) -> bool:
    """Whether a call with no recorded kernel must still keep its place, since later ones may depend on it."""
    changed = access.writes | access.allocates
    tensors = (tensor for tensor in (*access.reads, *call.outputs) if on_host or not tensor.on_host)
    return not only_allocates(call) and any(call.returns_number or tensor.storage in changed for tensor in tensors)


def _feeds_host(call: TraceNode, kernels: Sequence[TimedTask]) -> bool:
    copies_back = any(kind.unit == COPY and "DtoH" in kind.name for kind, _ in kernels)
    return copies_back or (call.returns_number and not call.outputs)


def _op(
    call: TraceNode | None, access: Access | None, run: TimedCall | None, seen: Counter[str], hardware: Hardware
) -> Op:
    title = (call.name if call else run.name if run else "")[:MAX_NAME_CHARS]
    seen[title] += 1
    op = Op(f"{title} #{seen[title]}", 0, type=title, collective=is_collective(title), timing="estimated")
    if not (run and run.kernels):
        return replace(op, timing="measured") if run else op
    first, *rest = run.kernels
    if call and access and (access.writes or access.allocates) and not only_allocates(call):
        first = first._replace(kind=first.kind._replace(moved_bytes=_moved_bytes(call, access)))
    if first.kind.unit == HOST:
        op = replace(op, demand={"cpu": 1} if "cpu" in hardware.resources else {})
    return measured_op(op, [[first, *rest]], hardware)


def _moved_bytes(call: TraceNode, access: Access) -> int:
    """Add up a call's tensors. A lookup reads no more of its table than it returns."""
    written = sum(tensor.size_bytes for tensor in call.outputs)
    sizes = [tensor.size_bytes for tensor in set(access.reads)]
    return written + sum(min(size, written) if _PICKS.search(call.name) else size for size in sizes)
