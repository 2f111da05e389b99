"""The constraints on times, pools and streams. Every plan meets them at its simulated times."""

from ortools.sat.python.cp_model import LinearExpr

from streamplan.models.hardware import SLOWDOWN_SCALE
from streamplan.solvers.cpsat.streams.user_constraints import add_user_streams, add_user_times
from streamplan.solvers.cpsat.streams.variables import ScheduleVariables
from streamplan.solvers.shared.indexed import name_of
from streamplan.solvers.shared.order import edges_of


def add_times_and_pools(v: ScheduleVariables) -> None:
    """Add the families that every model begins with: a multi-mode resource-constrained project, without its edges."""
    for op in v.model.within_budget(v.ops):
        add_mode_choice(v, op)
        add_interval(v, op)
    for op in v.model.within_budget(range(len(v.problem.launches))):
        add_launch(v, op)
    for pool in v.model.within_budget(range(len(v.problem.pools))):
        add_pool_capacity(v, pool)
    if v.problem.hardware.scaled_slowdown:
        add_slowdown(v)
    add_user_times(v)
    add_makespan(v)


def add_numbered_streams(v: ScheduleVariables) -> None:
    """Add the families with which an exact model puts ops on streams. It orders each stream's ops itself."""
    add_concurrency_limit(v)
    for op in v.model.within_budget(v.ops):
        add_stream_choice(v, op)
    break_stream_symmetry(v)
    for edge in v.model.within_budget(edges_of(v.problem)):
        add_precedence(v, *edge)
    add_user_streams(v)


def add_mode_choice(v: ScheduleVariables, op: int) -> None:
    """An op runs in exactly one mode, and takes that mode's time."""
    duration, in_mode = v.duration[op], v.in_mode[op]
    if len(in_mode) > 1:
        v.model.add_exactly_one(in_mode)
        v.model.add(duration == LinearExpr.weighted_sum(in_mode, v.mode_durations(op)))


def add_interval(v: ScheduleVariables, op: int) -> None:
    """An op runs without a break: start + duration = end."""
    v.intervals.append(v.model.new_interval_var(v.start[op], v.duration[op], v.end[op], name_of("runs", op)))


def add_launch(v: ScheduleVariables, op: int) -> None:
    """An op starts after the host has launched it."""
    v.model.add(v.start[op] >= v.launched(op))


def add_pool_capacity(v: ScheduleVariables, pool: int) -> None:
    """Running ops never exceed a pool. That holds whichever capacity is promised, since an op queues until it fits."""
    size, intervals, demands = v.problem.pool_sizes[pool], [], []
    for op, modes in enumerate(v.problem.modes):
        for at, (mode, chosen) in enumerate(zip(modes, v.in_mode[op], strict=True)):
            if mode.demand[pool]:
                name, duration = name_of("holds_pool", op, at, pool), v.units(mode.duration_ns) - v.gap
                intervals.append(v.model.new_optional_fixed_size_interval_var(v.start[op], duration, chosen, name))
                demands.append(mode.demand[pool])
    v.model.add_cumulative(intervals, demands, size)
    # Redundant: ops that each take over half a pool exclude each other, which propagates better.
    v.model.add_no_overlap(interval for interval, demand in zip(intervals, demands, strict=True) if 2 * demand > size)


def add_makespan(v: ScheduleVariables) -> None:
    """The objective is the last kernel's end, plus the slow-down and the overhead of each further stream."""
    overhead = v.units(v.problem.hardware.stream_overhead_ns) * (v.stream_count - 1)
    for op in v.ops:
        if not v.problem.after[op]:
            v.model.add(v.makespan >= (v.end[op] if v.problem.repeats else v.freed(op)) + v.stretch + overhead)
    v.model.minimize(v.makespan)


def add_slowdown(v: ScheduleVariables) -> None:
    """The stretch is the slow-down times the kernels' time, less the time in which any runs.

    Each kernel *leads* for a part of its time, and only one leads at once. The leads can add up to just that time: let
    each kernel lead from when all that started before it have ended. With a slow-down, a unit is a nanosecond.
    """
    model, leads, lengths, covered = v.model, [], [], []
    for op in model.within_budget(v.ops):
        kernels = [v.problem.kernel_ns(mode.duration_ns) for mode in v.problem.modes[op]]
        if any(kernels):
            begins, ends = (model.new_int_var(0, v.horizon, name_of(name, op)) for name in ("lead_start", "lead_end"))
            length = model.new_int_var(0, max(kernels), name_of("lead", op))
            has_lead = model.new_bool_var(name_of("has_lead", op))
            leads.append(model.new_optional_interval_var(begins, length, ends, has_lead, name_of("leads", op)))
            model.add(length == 0).only_enforce_if(~has_lead)
            model.add(begins + length == ends)
            lengths.append(length)
            covered.append(LinearExpr.weighted_sum(v.in_mode[op], kernels) - length)
            model.add(ends == v.freed(op))
            model.add(covered[-1] >= 0)
    model.add_no_overlap(leads)
    model.add(v.makespan >= LinearExpr.sum(lengths) + v.stretch)  # Redundant
    model.add(SLOWDOWN_SCALE * (v.stretch + 1) > v.problem.hardware.scaled_slowdown * LinearExpr.sum(covered))


def add_concurrency_limit(v: ScheduleVariables) -> None:
    """No more ops run at once than there are streams. Redundant in a model that also chooses each op's stream."""
    if v.cap < v.problem.size or v.problem.hardware.stream_overhead_ns:
        v.model.add_cumulative(v.intervals, [1] * v.problem.size, v.stream_count)


def add_stream_choice(v: ScheduleVariables, op: int) -> None:
    """An op is on exactly one stream, which counts as used. Streams are numbered without gaps."""
    v.model.add_exactly_one(v.on_stream[op].values())
    for stream, is_on in v.on_stream[op].items():
        v.model.add(v.stream_count > stream).only_enforce_if(is_on)


def break_stream_symmetry(v: ScheduleVariables) -> None:
    """An op is on an unlabelled stream only if a lower op is on the one before. Any plan can be renumbered so."""
    rows = [v.on_stream[op] for op in v.ops]
    for op, row in enumerate(rows):
        for stream, is_on in row.items():
            if stream > v.problem.label_count:
                v.model.add_clause(~is_on, *(lower[stream - 1] for lower in rows[:op] if stream - 1 in lower))


def add_precedence(v: ScheduleVariables, source: int, target: int) -> None:
    """An op starts after its predecessor ends.

    Between two streams it takes at least one event's latency and one wait, whichever events order the edge.
    """
    v.model.add(v.start[target] >= v.end[source])
    if lag := v.units(v.problem.hand_over_ns):
        v.model.add(v.start[target] >= v.end[source] + lag).only_enforce_if(v.apart(source, target))
