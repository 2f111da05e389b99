"""Redundant constraints of the latency model. Every solution meets them, but they let the solver see it sooner."""

from streamplan.solvers.cpsat.devices.latency_variables import LatencyVariables
from streamplan.solvers.cpsat.devices.model import negated, weighted_sum
from streamplan.solvers.shared.indexed import name_of
from streamplan.solvers.shared.order import PartialOrder

MAX_PAIRED_OPS = 48
"""Constraints that grow with the pairs of ops are kept to this many ops."""


def add_redundant_constraints(v: LatencyVariables) -> None:
    add_concurrency_limit(v)
    for device in v.problem.devices:
        ops = [op for op in v.ops if device in v.on_device[op]]
        v.model.charge(2 * len(ops))
        add_idle_times(v, device, ops)
        add_device_load(v, device, ops)
    add_total_load(v)
    if v.problem.size <= MAX_PAIRED_OPS:
        add_work_before_and_after(v)


def add_concurrency_limit(v: LatencyVariables) -> None:
    """No more ops run at once than there are devices."""
    runs = [v.model.new_fixed_size_interval_var(v.start[op], v.min_duration[op], name_of("runs", op)) for op in v.ops]
    v.model.add_cumulative(runs, [1] * len(runs), len(v.problem.devices))


def add_idle_times(v: LatencyVariables, device: int, ops: list[int]) -> None:
    """A device in use idles at first for the shortest head of its ops, and at the end for the shortest tail."""
    for side, idle, path in (("head", v.idle_before[device], v.head), ("tail", v.idle_after[device], v.tail)):
        nearest = sorted(ops, key=path.__getitem__)[:MAX_PAIRED_OPS]
        present = [v.on_device[op][device] for op in nearest]
        for rank, op in enumerate(nearest):
            if rank and path[op] > path[nearest[rank - 1]]:
                used = v.model.true_if_any(name_of(f"has_{side}_from", device, op), present[rank:])
                v.model.add(idle >= path[op]).only_enforce_if([used, *map(negated, present[:rank])])


def add_device_load(v: LatencyVariables, device: int, ops: list[int]) -> None:
    """A device's work fits between its idle times."""
    load = weighted_sum([(v.duration[op][device], v.on_device[op][device]) for op in ops])
    v.model.add(v.idle_before[device] + load + v.idle_after[device] <= v.makespan)


def add_total_load(v: LatencyVariables) -> None:
    """The sum of those rows, in which each op takes at least its shortest time wherever it is."""
    idle = sum(v.idle_before[device] + v.idle_after[device] for device in v.problem.devices)
    v.model.add(idle + sum(v.min_duration) <= len(v.problem.devices) * v.makespan)


def add_work_before_and_after(v: LatencyVariables) -> None:
    """The ancestors on an op's own device all run before it, one at a time, and such descendants after it."""
    problem, graph = v.problem, PartialOrder.of_graph(v.problem)
    for op in v.ops:
        for neighbours, relatives, path, room in (
            (problem.before[op], [other for other in v.ops if graph.has(other, op)], v.head, v.start[op]),
            (problem.after[op], [other for other in v.ops if graph.has(op, other)], v.tail, v.makespan - v.end[op]),
        ):
            for others in sorted({tuple(sorted(neighbours)), tuple(relatives)}):
                if len(others) > 1:
                    work = weighted_sum([(v.min_duration[other], v.together(op, other)) for other in others])
                    v.model.add(room >= work + min(path[other] for other in others))
