"""Finds when and on which stream each op of a graph ran, in one typical step of a profile."""

import os
import statistics
import warnings
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from streamplan.importers.source import GivenSource, Kernel, Node
from streamplan.models.errors import InputError, StreamplanWarning
from streamplan.models.graph import Graph
from streamplan.profiles.device.files import read_tasks
from streamplan.profiles.device.join import MIN_MATCHED_SHARE, KernelMatch
from streamplan.profiles.device.names import NameIndex
from streamplan.profiles.device.tasks import ONNX_RUNTIME, TRANSFER, UNKNOWN, Tasks
from streamplan.profiles.device.torch_trace import read_for
from streamplan.profiles.device.typical import ProfileStep, TimedTask, steps_of
from streamplan.profiles.matching import match


class Span(NamedTuple):
    """One kernel's or op's run, with times counted from the step's start."""

    name: str
    start_ns: int
    finish_ns: int
    stream: str | None


@dataclass(frozen=True)
class Observed:
    ops: Mapping[str, Span]
    """An op with several kernels in a row lasts from the first to the last."""
    fused: Collection[str]
    """Ops whose work another op's kernel did."""
    transfers: Mapping[str, Span]
    strays: Sequence[Span]
    """Kernels with no op, or apart from the rest of their op."""
    length_ns: int
    source: str
    lengths_ns: Sequence[int]
    """Of the steps that this one is the median of."""


def observe(
    graph: Graph, path: str | os.PathLike[str], devices: int = 1, orders: Sequence[Sequence[int]] = ()
) -> Observed:
    """Read the profile's step of median length.

    For several `devices` its ranks are taken together. `orders` are the orders in which a host may launch the ops.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*: start times ", StreamplanWarning)
        tasks = read_for(graph, Path(path), orders) or read_tasks(path)
    if not tasks.timed:
        raise InputError(
            f"{path}: its start times are missing or were rounded, as by a spreadsheet; give the profiler's own file"
        )
    if tasks.source.startswith(ONNX_RUNTIME):
        _name_after_nodes(graph, tasks)
    if not (steps := _warm_steps(graph, tasks, devices)):
        raise InputError(f"{path}: it holds no kernel; profile again, with the device's activities on")
    steps.sort(key=lambda rows: _length_ns(tasks, rows))
    rows = steps[(len(steps) - 1) // 2]
    kernels = [TimedTask(tasks.kinds[tasks.kind[row]], tasks.duration_ns[row]) for row in rows]
    matched = KernelMatch(graph, ProfileStep(kernels, tasks.source))
    if matched.share < MIN_MATCHED_SHARE:
        raise InputError(
            f"{path}: only {int(100 * matched.share)}% of its time belongs to the graph's ops, and not "
            f"{matched.largest_misses}; give a profile of this graph"
        )
    begin_ns, end_ns = _bounds(tasks, rows)
    row_of = {id(kernel): row for kernel, row in zip(kernels, rows, strict=True)}

    def span(name: str, own: Sequence[int]) -> Span:
        first_ns, last_ns = _extent(tasks, own)
        rank, _, stream = tasks.places[tasks.place[max(own, key=tasks.duration_ns.__getitem__)]]
        stream = f"{rank}:{stream}" if stream and rank and devices > 1 else stream
        return Span(name, first_ns - begin_ns, last_ns - begin_ns, stream or None)

    op_of = {row_of[id(kernel)]: name for name, own in matched.kernels.items() for kernel in own}
    stretches = _main_stretches(tasks, rows, op_of)
    ops = {name: span(name, own) for name, own in stretches.items()}
    placed = {row for own in stretches.values() for row in own}
    sent = {kind: one.name for kind, one in enumerate(tasks.kinds) if one.unit == TRANSFER and tasks.run_ns}
    return Observed(
        ops,
        {name for names in matched.fused.values() for name in names} - ops.keys(),
        {sent[kind]: span(sent[kind], [row]) for row, kind in enumerate(tasks.kind if sent else ()) if kind in sent},
        [span(tasks.kinds[tasks.kind[row]].name, [row]) for row in rows if row not in placed],
        end_ns - begin_ns,
        tasks.source,
        [_length_ns(tasks, own) for own in steps],
    )


def _main_stretches(tasks: Tasks, rows: Sequence[int], op_of: Mapping[int, str]) -> dict[str, list[int]]:
    """Find each op's longest sequence of kernels on one stream with no other kernel in between."""
    lanes: dict[int, list[int]] = defaultdict(list)
    for row in rows:
        lanes[tasks.place[row]].append(row)
    found: dict[str, list[list[int]]] = defaultdict(list)
    for lane in lanes.values():
        for name, own in groupby(lane, op_of.get):
            if name is not None:
                found[name].append(list(own))
    return {name: max(own, key=lambda some: sum(tasks.duration_ns[row] for row in some)) for name, own in found.items()}


def _name_after_nodes(graph: Graph, tasks: Tasks) -> None:
    """Rename the kernels that ONNX Runtime calls after a fusion or a tensor to their ops."""
    reads, makes = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for edge in graph.edges:
        reads[edge.target].append(edge.tensor or edge.source)
        makes[edge.source].append(edge.tensor or edge.source)
    source = GivenSource(graph)
    source.nodes = [
        Node(op.name, op.type or "", tuple(reads[op.name]), tuple(makes[op.name]), at)
        for at, op in enumerate(graph.ops)
    ]
    found = match(source, [Kernel(kind.name, kind.type, 0) for kind in tasks.kinds])
    names = {kernel.name: graph.ops[at].name for at, kernel in found.kernels.items()}
    names |= {k.name: f"{k.name} (a {k.type})" for node, k in found.clashes if node.type}
    tasks.kinds = [kind._replace(name=names.get(kind.name, kind.name)) for kind in tasks.kinds]


def _warm_steps(graph: Graph, tasks: Tasks, devices: int) -> list[list[int]]:
    """List the rows of each step, without the first of several and without those that the profiler cut short."""
    ranks, delimited = steps_of(tasks)
    names = NameIndex(graph.index)
    known = [bool(names.ops_of(kind.name)) for kind in tasks.kinds]
    by_rank = [steps if delimited else _cut(tasks, steps, known) for _, steps in sorted(ranks.items())]
    steps = [
        [row for rows in same for row in rows] for same in zip(*by_rank[: None if devices > 1 else 1], strict=False)
    ]
    # A call that launched nothing has only the host's time.
    steps = [[r for r in rows if tasks.duration_ns[r] or tasks.kinds[tasks.kind[r]].unit != UNKNOWN] for rows in steps]
    steps = [rows for rows in steps if rows]
    sizes = [sum(known[tasks.kind[row]] for row in rows) for rows in steps]
    usual = statistics.median_high(sizes or [0])
    return [rows for rows, size in list(zip(steps, sizes, strict=True))[1:] if size >= usual] or steps[:1]


def _cut(tasks: Tasks, stretches: Sequence[list[int]], known: Sequence[bool]) -> list[list[int]]:
    """Split a profile that marks no steps.

    Streams interleave differently each time, so an op that comes again begins a step, after the longest pause.
    """
    rows = [row for stretch in stretches for row in stretch]
    cuts, seen, last = [0], set[str](), 0
    for at, row in enumerate(rows):
        if not known[tasks.kind[row]]:
            continue
        if (name := tasks.kinds[tasks.kind[row]].name) in seen:
            pauses = (
                (tasks.start_ns[rows[cut]] - _extent(tasks, [rows[cut - 1]])[1], cut) for cut in range(last + 1, at + 1)
            )
            cuts.append(max(pauses)[1])
            seen.clear()
        seen.add(name)
        last = at
    return [rows[first:second] for first, second in pairwise([*cuts, len(rows)])]


def _extent(tasks: Tasks, rows: Sequence[int]) -> tuple[int, int]:
    return min(tasks.start_ns[row] for row in rows), max(tasks.start_ns[row] + tasks.duration_ns[row] for row in rows)


def _bounds(tasks: Tasks, rows: Sequence[int]) -> tuple[int, int]:
    times = *_extent(tasks, rows), *(tasks.run_ns or ())
    return min(times), max(times)


def _length_ns(tasks: Tasks, rows: Sequence[int]) -> int:
    begin_ns, end_ns = _bounds(tasks, rows)
    return end_ns - begin_ns
