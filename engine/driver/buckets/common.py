"""Turns the buckets of a graph into problems that number their ops, modes and pools alike."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from streamplan.heuristics.structure.problem import OpMode, Problem, with_gap_ns
from streamplan.models.core_limits import mode_under, without_bandwidth
from streamplan.models.errors import InputError, InvalidPlanError, quote
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.op import Op

Limit = Mapping[str, int] | None
Run = tuple[int, Mapping[str, int]]
"""A duration in ns, and a demand."""


def require_one_graph(graphs: Mapping[str, Graph]) -> None:
    """Refuse buckets that differ in more than their durations, demands and sizes."""
    (first_name, first), *others = graphs.items()
    for name, graph in others:
        if difference := _difference(first, graph):
            raise InputError(
                f"the buckets {quote(first_name)} and {quote(name)} are not one graph: {difference}; "
                "solve each by itself"
            )


def _difference(first: Graph, second: Graph) -> str | None:
    if lone := first.index.keys() ^ second.index.keys():
        return f"only one has the op {quote(min(lone))}"
    edges = [{(edge.source, edge.target) for edge in graph.edges} for graph in (first, second)]
    if lone_edges := edges[0] ^ edges[1]:
        return f"only one has the edge {' -> '.join(map(quote, min(lone_edges)))}"
    for one, other in zip(_in_order(first), _in_order(second), strict=True):
        if one.name != other.name:
            return f"they list the ops {quote(one.name)} and {quote(other.name)} in different orders"
        for field in ("stream", "device", "collective", "sync"):
            if getattr(one, field) != getattr(other, field):
                return f"op {quote(one.name)} differs in its {field}"
    return None


def aligned(graphs: Sequence[Graph], problems: Sequence[Problem], device: int) -> list[Problem]:
    """The problems with every bucket's pools and edges, and with a mode for each core limit that all buckets allow."""
    hardware = problems[0].hardware
    pools, resources = sorted({pool for one in problems for pool in one.pools}), hardware.resources_on(device)

    @functools.cache
    def modes_of(ops: tuple[Op, ...], limits: tuple[Limit, ...]) -> list[list[OpMode]]:
        rows: dict[tuple[tuple[int, tuple[int, ...]], ...], Limit] = {}
        for limit, *runs in zip(limits, *(_runs(op, limits, resources) for op in ops), strict=True):
            if None not in runs:
                rows.setdefault(tuple(_numbers(run, pools, hardware, device) for run in runs), limit)
        return [[OpMode(*row[at], limit) for row, limit in rows.items()] for at in range(len(ops))]

    modes = []
    for at, ops in enumerate(zip(*map(_in_order, graphs), strict=True)):
        limits = dict.fromkeys([None, *(mode.core_limit for one in problems for mode in one.modes[at])])
        modes.append(modes_of(tuple(map(_timing_only, ops)), tuple(limits)))
    before = [sorted(set().union(*rows)) for rows in zip(*(one.before for one in problems), strict=True)]
    shared = replace(problems[0], before=before, pools=pools, pool_sizes=[resources.get(pool, 0) for pool in pools])
    return [replace(shared, modes=[own[at] for own in modes], launches=one.launches) for at, one in enumerate(problems)]


def envelope(buckets: Sequence[Problem], weights: Sequence[float]) -> Problem:
    """The problem with the buckets' mean durations and largest demands. What is strict in it is so in each of them."""

    def merged(modes: Sequence[OpMode]) -> OpMode:
        mean_ns = round(sum(weight * mode.duration_ns for weight, mode in zip(weights, modes, strict=True)))
        least_ns = (buckets[0].gap_ns + 1) * any(mode.duration_ns for mode in modes)
        demand = tuple(map(max, zip(*(mode.demand for mode in modes), strict=True)))
        return OpMode(max(least_ns, mean_ns), demand, modes[0].core_limit)

    by_op = zip(*(bucket.modes for bucket in buckets), strict=True)
    return replace(buckets[0], modes=[list(map(merged, zip(*rows, strict=True))) for rows in by_op])


def _in_order(graph: Graph) -> list[Op]:
    return [graph.ops[at] for at in graph.order]


def _timing_only(op: Op) -> Op:
    """The op without what tells equal kernels apart, so that their modes are worked out once."""
    return Op("", op.duration_ns, op.demand, op.modes, exclusive=op.exclusive, limit_rule=op.limit_rule)


def _runs(op: Op, limits: Sequence[Limit], resources: Mapping[str, int]) -> list[Run | None]:
    """How the op runs under each limit, or None if it cannot."""
    own = op.modes_on(resources)[0]

    @functools.cache
    def under(limit: frozenset[tuple[str, int]]) -> Run | None:
        try:
            mode = mode_under(op, dict(limit), resources)
        except InvalidPlanError:
            return None
        return own if mode is None else (mode.duration_ns, mode.demand)

    known = {demand: (ns, demand) for ns, demand in op.modes_on(resources)[1:]}
    caps = without_bandwidth if op.limit_rule else dict
    return [own if limit is None else known.get(limit) or under(frozenset(caps(limit).items())) for limit in limits]


def _numbers(run: Run, pools: Sequence[str], hardware: Hardware, device: int) -> tuple[int, tuple[int, ...]]:
    duration_ns, demand = run
    return with_gap_ns(hardware, device, duration_ns), tuple(demand.get(pool, 0) * bool(duration_ns) for pool in pools)
