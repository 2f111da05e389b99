"""Gives a graph's ops the durations and demands that a device profile measured."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from streamplan.importers.collectives import is_collective, only_communicates
from streamplan.importers.fusion import with_fused_kernels
from streamplan.models.costs import BANDWIDTH_POOL
from streamplan.models.errors import InputError, quote, warn
from streamplan.models.graph import Edge, Graph
from streamplan.models.hardware import Hardware
from streamplan.models.op import Mode, Op
from streamplan.models.values import show_us
from streamplan.profiles.device.demands import demand_of, memory_demand
from streamplan.profiles.device.names import NameIndex
from streamplan.profiles.device.tasks import UNKNOWN
from streamplan.profiles.device.typical import ProfileStep, TimedTask

MIN_MATCHED_SHARE = 0.5


class KernelMatch:
    """One profile's kernels, by the op that gets each one's time. For a fused kernel that is its last op."""

    def __init__(self, graph: Graph, step: ProfileStep) -> None:
        self.step = step
        self.kernels: dict[str, list[TimedTask]] = defaultdict(list)
        self.fused: dict[str, list[str]] = {}
        self.misses: list[TimedTask] = []
        self.in_order: list[tuple[TimedTask, list[str]]] = []
        names, rank = NameIndex(graph.index), {graph.ops[at].name: place for place, at in enumerate(graph.order)}
        carrier = _carriers(graph)
        kernels = step.kernels if step.delimited else _once_each(step.kernels)
        found = {name: names.ops_of(name) for name in {kind.name for kind, _ in kernels}}
        taken = {op for ops in found.values() for op in ops}
        spare = [name for name in rank if _is_library_call(graph.ops[graph.index[name]]) and name not in taken]
        if len(spare) != sum(kind.is_collective and not found[kind.name] for kind, _ in kernels):
            spare = []  # A runtime names collectives its own way, so they go by their order, if they are as many.
        spare.reverse()
        for kernel in kernels:
            if ops := found[kernel.kind.name] or ([spare.pop()] if spare and kernel.kind.is_collective else []):
                last = max(ops, key=rank.__getitem__)
                self.kernels[carrier.get(last, last)].append(kernel)
                if len(ops) > 1:
                    self.fused[last] = ops
            else:
                self.misses.append(kernel)
            self.in_order.append((kernel, ops))
        total_ns, missed_ns = (sum(duration_ns for _, duration_ns in some) for some in (kernels, self.misses))
        self.share = 1 - (missed_ns / total_ns if total_ns else len(self.misses) / max(1, len(kernels)))

    @property
    def largest_misses(self) -> str:
        times: dict[str, int] = defaultdict(int)
        for kind, duration_ns in self.misses:
            times[kind.name] += duration_ns
        return ", ".join(
            f"{quote(name)} ({show_us(times[name])})" for name in sorted(times, key=lambda n: -times[n])[:3]
        )


def _carriers(graph: Graph) -> dict[str, str]:
    """Map each op of a fused kernel to the op that gets its time. The kernel may go by the name of any of them."""
    working = {op.group: op.name for op in graph.ops if op.group == f"kernel {op.name}"}
    return {op.name: working[op.group] for op in graph.ops if op.group in working}


def _once_each(kernels: Sequence[TimedTask]) -> list[TimedTask]:
    runs: dict[str, list[TimedTask]] = defaultdict(list)
    for kernel in kernels:
        runs[kernel.kind.name].append(kernel)
    return [TimedTask(own[-1].kind, round(statistics.median(ns for _, ns in own[1:] or own))) for own in runs.values()]


def with_measurements(graph: Graph, steps: Mapping[str, ProfileStep], hardware: Hardware, force: bool = False) -> Graph:
    """Give the ops the measurements of `steps`, which are keyed by their profile's name.

    An op that several profiles measure with different cores gets those as modes.
    """
    matches = {where: KernelMatch(graph, step) for where, step in steps.items()}
    for where, match in matches.items():
        percent = f"{int(100 * match.share)}% of its time"
        if match.share < MIN_MATCHED_SHARE and not force:
            raise InputError(
                f"only {percent} in {where} belongs to its ops, and not {match.largest_misses}; "
                "give the graph that was profiled, such as GE's last dump, or add --force"
            )
        if match.misses:
            warn(f"{where}: {percent} is matched; the largest kernels with no op are {match.largest_misses}")
        warn_if_level_0(where, match.step)
    first = next(iter(matches.values()))
    fused = _disjoint(first.fused)
    inside = {name for last, names in fused.items() for name in names if name != last}
    graph, ops = with_fused_kernels(graph, list(fused.values())), []
    for op in graph.ops:
        runs = [match.kernels[op.name] for match in matches.values() if op.name in match.kernels]
        ops.append(
            measured_op(op, runs, hardware) if runs else replace(op, timing="measured") if op.name in inside else op
        )
    if unseen := [op for op in ops if op.duration_ns and op.timing != "measured"]:
        largest = max(unseen, key=lambda op: op.duration_ns)
        warn(
            f"{len(unseen)} ops are in no profile and keep their {largest.timing} durations, "
            f"such as {quote(largest.name)}"
        )
    source = measured_on(steps, min(match.share for match in matches.values()))
    return _in_recorded_order(replace(graph, ops=tuple(ops), hardware=hardware, measured_on=source), first)


def measured_on(steps: Mapping[str, ProfileStep], share: float) -> str:
    first = next(iter(steps.values()))
    basis = first.basis + (f", {len(steps)} profiles" if len(steps) > 1 else "")
    return f"{first.source} ({basis}, {int(100 * share)}% of the profile's time matched)"


def warn_if_level_0(where: str, step: ProfileStep) -> None:
    if {kind.unit for kind, _ in step.kernels if not kind.is_collective} == {UNKNOWN}:
        warn(f"{where}: it has no core types, so demands are estimated; profile at level 1 to measure them")


def _is_library_call(op: Op) -> bool:
    """Whether the op is a plain collective. One that is fused with arithmetic is a kernel like any other."""
    return op.collective and (only_communicates(op.type or "") or not is_collective(op.type or ""))


def _disjoint(fused: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Keep each op in only the first of its fused kernels. A compiler may copy a cheap op into several."""
    taken, kept = set(fused), {}
    for last, names in fused.items():
        kept[last] = [last, *(name for name in names if name not in taken)]
        taken.update(names)
    return kept


def measured_op(op: Op, runs: Sequence[Sequence[TimedTask]], hardware: Hardware) -> Op:
    by_cores: dict[tuple[tuple[str, int], ...], list[Sequence[TimedTask]]] = defaultdict(list)
    for kernels in runs:
        if (cores := demand_of(kernels, hardware)) is None:
            cores = {pool: units for pool, units in op.demand.items() if pool != BANDWIDTH_POOL}
        by_cores[tuple(sorted(cores.items()))].append(kernels)
    modes = []
    for key, own in sorted(by_cores.items(), key=lambda entry: -sum(units for _, units in entry[0])):
        kernels = sorted(own, key=lambda some: sum(ns for _, ns in some))[(len(own) - 1) // 2]
        bandwidth = memory_demand(kernels, op.work.moved_bytes if op.work else 0, hardware)
        modes.append(Mode(sum(ns for _, ns in kernels), dict(key) | bandwidth))
    return replace(
        op,
        duration_ns=modes[0].duration_ns,
        demand=modes[0].demand,
        modes=() if op.exclusive else tuple(modes[1:]),
        collective=op.collective or any(kind.involves_ranks for kind, _ in runs[0]),
        timing="measured",
    )


def _in_recorded_order(graph: Graph, match: KernelMatch) -> Graph:
    """Add edges that keep the collectives in the profile's order, in which every rank ran them."""
    recorded = [name for name, kernels in match.kernels.items() if any(kind.involves_ranks for kind, _ in kernels)]
    given = {(edge.source, edge.target) for edge in graph.edges}
    try:
        return replace(graph, edges=(*graph.edges, *(Edge(*pair) for pair in pairwise(recorded) if pair not in given)))
    except InputError:
        raise InputError(
            "the profile ran its collectives against the graph's edges; give the graph that was profiled"
        ) from None
