"""The families for users' own constraints. Those that have become edges or pools need none."""

from itertools import combinations, pairwise

from streamplan.solvers.milp.backend.model import Term, total
from streamplan.solvers.milp.streams.constraints import add_disjunctions
from streamplan.solvers.milp.streams.variables import StreamVariables
from streamplan.solvers.shared.indexed import name_of


def add_user_constraints(v: StreamVariables) -> None:
    """Add what holds for every plan at its times."""
    numbered = v.problem.numbered
    for ops in numbered.together:
        for one, other in pairwise(ops):
            for stream in v.streams:
                v.model.add(v.on_stream[one].get(stream, 0) == v.on_stream[other].get(stream, 0))
    for ops in numbered.apart:
        for stream in v.streams:
            v.model.add(total(v.on_stream[op].get(stream, 0) for op in ops) <= 1)
    for first, second in numbered.ordered:
        v.model.add(v.start[second] >= v.end[first])
    for pair in sorted({pair for ops in numbered.exclusive for pair in combinations(sorted(ops), 2)}):
        if v.given.is_unordered(*pair):
            add_exclusion(v, *pair)
    for op, due_ns in numbered.due_ns.items():
        v.model.add(v.freed[op] <= min(v.scale.limit(due_ns), v.horizon + v.gap))


def add_exclusion(v: StreamVariables, one: int, other: int) -> None:
    """Of two ops that take time, one ends before the other starts."""
    add_disjunctions(v, [(one, other)])
    modes = v.problem.modes
    instant = (chosen for op in (one, other) for at, chosen in v.in_mode[op].items() if not modes[op][at].duration_ns)
    v.model.add(v.ends_before[one, other] + v.ends_before[other, one] + total(instant) >= 1)


def add_path(v: StreamVariables, first: int, second: int) -> None:
    """Under fixed order, a path leads from one op to the other: along edges, and forward on streams."""
    reached: dict[int, Term] = {first: 1}
    for op in range(first + 1, second + 1):
        steps = [
            v.model.all_of(name_of("leads_to", first, other, op, second), [known, v.ordered.get((other, op), 0)])
            for other, known in reached.items()
        ]
        reached[op] = v.model.real(name_of("in_reach", first, op, second), 0, 1)
        v.model.add(reached[op] <= total(steps))
    v.model.add(reached.get(second, 0) >= 1)
