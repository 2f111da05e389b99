"""The constraints on the makespan, the streams and the pools, which the exact model and the relaxation both have."""

from collections.abc import Iterable, Mapping
from itertools import pairwise

from streamplan.solvers.milp.backend.model import Term, is_constant, total
from streamplan.solvers.milp.streams.variables import StreamVariables
from streamplan.solvers.shared.order import Pair


def add_stream_use(v: StreamVariables) -> None:
    """A stream that holds an op is used."""
    for stream, is_used in v.is_used.items():
        for row in v.on_stream:
            if stream in row and not is_constant(is_used):
                v.model.add(is_used >= row[stream])


def add_makespan(v: StreamVariables) -> None:
    """The objective is the last kernel's end, plus the overhead of each stream after the first."""
    for op in v.ops:
        if not v.problem.after[op]:
            v.model.add(_last_end(v) >= (v.end if v.problem.repeats else v.freed)[op])
    v.model.minimise(v.makespan)


def add_load_bounds(v: StreamVariables) -> None:
    """Redundant: the work of each stream and each pool fits before the last end. It tightens the LP relaxation."""
    problem, scale = v.problem, v.scale
    for stream in v.streams:
        load = total(scale(problem.least_ns[op]) * v.on_stream[op].get(stream, 0) for op in v.ops)
        v.model.add(_last_end(v) + v.gap >= load)
    modes = [(problem.modes[op][mode], chosen) for op in v.ops for mode, chosen in v.in_mode[op].items()]
    for pool, size in enumerate(problem.pool_sizes):
        load = total((scale(mode.duration_ns) - v.gap) * mode.demand[pool] / size * chosen for mode, chosen in modes)
        v.model.add(_last_end(v) >= load)


def break_stream_symmetry(v: StreamVariables) -> None:
    """An op is on an unlabelled stream only if a lower op is on the one before. Any plan can be renumbered so.

    It is valid only if no op is held to an unlabelled stream.
    """
    for previous, stream in pairwise(v.streams[v.problem.label_count :]):
        for op, row in enumerate(v.on_stream):
            if stream in row:
                v.model.add(row[stream] <= total(lower.get(previous, 0) for lower in v.on_stream[:op]))


def add_sequence(v: StreamVariables, first: int, second: int, holds: Term) -> None:
    """If `holds`, the second op starts after the first's kernel ends and, on one stream, after its gap too.

    The big-M is the most by which they could overlap.
    """
    big_m = max(0.0, v.latest_end[first] - v.earliest_start[second])
    v.model.add(v.start[second] >= v.freed[first] - big_m * (1 - holds))
    if v.gap:
        v.model.add(v.start[second] >= v.end[first] - v.gap * (1 - v.together(first, second)) - big_m * (1 - holds))


def add_disjunctions(v: StreamVariables, pairs: Iterable[Pair]) -> None:
    """`ends_before` sequences the two ops of a pair, in at most one direction."""
    for a, b in pairs:
        add_sequence(v, a, b, v.ends_before[a, b])
        add_sequence(v, b, a, v.ends_before[b, a])
        v.model.add(v.ends_before[a, b] + v.ends_before[b, a] <= 1)


def add_resource_flow(v: StreamVariables, pool: int, arcs: Mapping[Pair, Term]) -> None:
    """A pool's units flow from op to op, along the given order and those `arcs` that are 1.

    By Dilworth's theorem, such a flow exists just if every set of mutually unordered ops fits the pool.
    """
    model, size = v.model, v.problem.pool_sizes[pool]
    inflow, outflow = [[v.fresh_units[pool, op]] for op in v.ops], [list[Term]() for _ in v.ops]
    model.add(total(v.fresh_units[pool, op] for op in v.ops) <= size)
    for first, second in [*v.given.covers, *(pair for pair in arcs if v.max_passed(pool, *pair))]:
        outflow[first].append(units := v.passed_units[pool, first, second])
        inflow[second].append(units)
        if (first, second) in arcs:
            model.add(units <= v.max_passed(pool, first, second) * arcs[first, second])
            if first < second and min(v.demands(first, pool)) + min(v.demands(second, pool)) > size:
                model.add(arcs[first, second] + arcs[second, first] >= 1)  # Redundant: the two never fit together.
    for op in v.ops:
        model.add(total(inflow[op]) >= v.demand(op, pool))
        model.add(total(inflow[op]) >= total(outflow[op]))


def _last_end(v: StreamVariables) -> Term:
    return v.makespan - v.scale(v.problem.hardware.stream_overhead_ns) * (v.stream_count - 1)
