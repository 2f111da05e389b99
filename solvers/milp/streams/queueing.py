"""The constraints for ops that queue for cores. They narrow the exact model to nearly the real timelines.

They leave open which of several queued ops goes first, and how soon.
"""

from streamplan.solvers.milp.backend.model import Term, total
from streamplan.solvers.milp.streams.variables import StreamVariables
from streamplan.solvers.shared.indexed import name_of


def add_queueing(v: StreamVariables) -> None:
    for op in v.ops:
        competitors = [other for other, second in v.ends_before if second == op]
        pools = [pool for pool in v.scarce_pools if max(v.demands(op, pool))]
        for other in competitors:
            add_running_at_ready(v, other, op)
        for pool in pools:
            add_shortage(v, op, pool, competitors)
        add_start_when_ready(v, op, pools)


def add_running_at_ready(v: StreamVariables, other: int, op: int) -> None:
    """Another op counts as running only if it has started, and has not ended, when the op is ready."""
    runs, instant = v.runs_at_ready[other, op], 1 if v.scale.is_integral else 0
    v.model.add(v.start[other] <= v.ready[op] + v.horizon * (1 - runs))
    v.model.add(v.freed[other] >= v.ready[op] + instant - (v.horizon + instant) * (1 - runs))
    v.model.add(runs + v.ends_before[op, other] <= 1)  # Redundant: it has started, so it does not follow the op.


def add_shortage(v: StreamVariables, op: int, pool: int, competitors: list[int]) -> None:
    """A pool counts as short only if the op's demand and those of the running ops together exceed it."""
    held: list[Term] = []
    for other in competitors:
        if largest := max(v.demands(other, pool)):
            held.append(v.model.real(name_of("held_at_ready", other, op, pool), 0, largest))
            v.model.add(held[-1] <= largest * v.runs_at_ready[other, op])
            v.model.add(held[-1] <= v.demand(other, pool))
    v.model.add(total(held) + v.demand(op, pool) >= (v.problem.pool_sizes[pool] + 1) * v.is_short[op, pool])


def add_start_when_ready(v: StreamVariables, op: int, pools: list[int]) -> None:
    """An op starts when it is ready, or later only if one of its pools is short then."""
    v.model.add(v.start[op] >= v.ready[op])
    v.model.add(v.start[op] <= v.ready[op] + v.horizon * total(v.is_short[op, pool] for pool in pools))
