"""The families for users' own constraints. Those that have become edges or pools need none."""

from itertools import combinations, pairwise

from streamplan.solvers.cpsat.streams.variables import ScheduleVariables
from streamplan.solvers.shared.indexed import name_of


def add_user_streams(v: ScheduleVariables) -> None:
    """Ops share a stream, or do not."""
    numbered = v.problem.numbered
    for ops in v.model.within_budget(numbered.together):
        for pair in pairwise(ops):
            v.model.add_clause(~v.apart(*pair))
    for ops in v.model.within_budget(numbered.apart):
        for pair in combinations(ops, 2):
            v.model.add_clause(v.apart(*pair))


def add_user_times(v: ScheduleVariables) -> None:
    """Ops keep their orders, exclusions and deadlines."""
    numbered = v.problem.numbered
    for first, second in numbered.ordered:
        v.model.add(v.start[second] >= v.end[first])
    for at in v.model.within_budget(range(len(numbered.exclusive))):
        add_exclusion(v, at)
    for op, due_ns in numbered.due_ns.items():
        v.model.add(v.freed(op) <= v.units(due_ns))


def add_exclusion(v: ScheduleVariables, at: int) -> None:
    """The kernels of a set run one at a time."""
    v.model.add_no_overlap(
        v.model.new_optional_fixed_size_interval_var(
            v.start[op], duration - v.gap, chosen, name_of("excludes", op, mode, at)
        )
        for op in v.problem.numbered.exclusive[at]
        for mode, (duration, chosen) in enumerate(zip(v.mode_durations(op), v.in_mode[op], strict=True))
        if duration
    )


def add_path(v: ScheduleVariables, first: int, second: int) -> None:
    """Under fixed order, a path leads from one op to the other: along edges, and forward on streams."""
    reached = {first: v.model.true}
    for op in range(first + 1, second + 1):
        steps = [
            known
            if other in v.problem.before[op]
            else v.model.all_of(name_of("leads_to", first, other, op, second), [known, ~v.apart(other, op)])
            for other, known in reached.items()
        ]
        reached[op] = ~v.model.all_of(name_of("out_of_reach", first, op, second), (~step for step in steps))
        v.model.check_budget()
    v.model.add_clause(reached.get(second, v.model.false))
