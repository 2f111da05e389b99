"""The exact model, in which events are decisions and ops start as the execution rules say.

Every plan with no implied event is a solution at its simulated makespan. Under `windows` and `strict` every solution
is such a plan too. Under `queue` a solution may be faster than its plan.
"""

from streamplan.solvers.milp.backend.model import Term, is_constant, is_zero, total, value
from streamplan.solvers.milp.backend.result import Values
from streamplan.solvers.milp.streams import constraints, queueing, user_constraints
from streamplan.solvers.milp.streams.variables import StreamVariables
from streamplan.solvers.shared.indexed import name_of
from streamplan.solvers.shared.order import PartialOrder, edges_of


def add_exact_constraints(v: StreamVariables, break_symmetry: bool) -> None:
    constraints.add_stream_use(v)
    constraints.add_makespan(v)
    constraints.add_load_bounds(v)
    if v.problem.order == "fixed":
        define_fixed_order(v)
        define_derived_events(v)
        for pair in v.problem.numbered.ordered:
            if not v.given.has(*pair):
                user_constraints.add_path(v, *pair)
    else:
        add_partial_order(v)
        for pair in v.ordered:
            add_transitivity(v, *pair)
            add_covering_event(v, *pair)
    add_event_limit(v)
    add_releases(v)
    if v.scarce_pools:  # If not, idling cannot help and need not be forbidden: the real plan is no slower.
        (add_strict_capacity if v.problem.capacity == "strict" else add_capacity_in_time)(v)
    if v.may_queue:
        queueing.add_queueing(v)
    user_constraints.add_user_constraints(v)
    if v.problem.numbered.exclusive and not v.scarce_pools:
        forbid_idling(v)
    if break_symmetry:
        constraints.break_stream_symmetry(v)


def exact_size(given: PartialOrder) -> int:
    """Estimate how many rows make the model's order transitive."""
    return (2 * len(given.unordered()) + len(given.covers)) * given.size


def add_partial_order(v: StreamVariables) -> None:
    """No pair is ordered both ways, and two ops on one stream are ordered."""
    for a, b in v.given.unordered():
        v.model.add(v.ordered[a, b] + v.ordered[b, a] <= 1)
        v.model.add(v.ordered[a, b] + v.ordered[b, a] >= v.together(a, b))


def add_transitivity(v: StreamVariables, first: int, second: int) -> None:
    """Two ops with a third between them are ordered, and have no event, which would be implied."""
    for middle in v.ops:
        legs = _is_before(v, first, middle), _is_before(v, middle, second)
        if not any(map(is_zero, legs)):
            v.model.add(total(legs) - 1 <= v.ordered[first, second] - v.event[first, second])
            if not v.must_share(first, second):
                v.through[first, second].append(v.model.all_of(name_of("through", first, second, middle), legs))


def add_covering_event(v: StreamVariables, first: int, second: int) -> None:
    """An event joins ordered ops on two streams, and such a pair needs one unless an op lies between."""
    event, ordered, together = v.event[first, second], v.ordered[first, second], v.together(first, second)
    if not v.must_share(first, second):
        v.model.add(event <= ordered)
        v.model.add(event <= 1 - together)
        v.model.add(event >= ordered - together - total(v.through[first, second]))


def define_fixed_order(v: StreamVariables) -> None:
    """Under fixed order, the edges order ops, and ops that share a stream run in the graph order."""
    v.ordered.update(dict.fromkeys(edges_of(v.problem), 1))
    v.ordered.update({pair: together for pair in v.given.unordered() if not is_zero(together := v.together(*pair))})


def define_derived_events(v: StreamVariables) -> None:
    """Under fixed order, an edge has an event just if it survives the runtime's two prunings.

    Of a producer's consumers on a stream the first waits. Of an op's producers left on a stream the last records.
    """
    for op, producers in enumerate(v.problem.before):
        is_first = {}
        for producer in producers:
            apart = (1 - v.together(other, op) for other in (producer, *v.problem.after[producer]) if other < op)
            is_first[producer] = v.model.all_of(name_of("first_consumer", op, producer), apart)
        for producer in producers:
            superseded = [
                v.model.all_of(name_of("superseded", producer, op, at), [is_first[at], v.together(producer, at)])
                for at in producers
                if at > producer
            ]
            conditions = [is_first[producer], *(1 - term for term in superseded)]
            v.event[producer, op] = v.model.all_of(name_of("event", producer, op), conditions)


def add_event_limit(v: StreamVariables) -> None:
    """There are at most `max_events` events."""
    if v.problem.hardware.max_events is not None:
        v.model.add(total(v.event.values()) <= v.problem.hardware.max_events)


def add_releases(v: StreamVariables) -> None:
    """An op is released after its launch and each op before it, and one latency later if it waits for that op."""
    for op, released in enumerate(v.released):
        v.model.add(released >= v.earliest_start[op])
        if v.problem.launches:
            v.model.add(released >= v.launched[op])
        for other, arrival in v.arrivals[op].items():
            big_m = max(0.0, v.latest_end[other] - v.earliest_start[op])
            v.model.add(released >= arrival - big_m * (1 - v.ordered[other, op]))


def add_strict_capacity(v: StreamVariables) -> None:
    """Units flow only along the plan's order, so the pools hold whatever the ops' durations turn out to be."""
    arcs = {pair: ordered for pair, ordered in v.ordered.items() if not is_constant(ordered)}
    for pool in v.scarce_pools:
        constraints.add_resource_flow(v, pool, arcs)


def add_capacity_in_time(v: StreamVariables) -> None:
    """Units flow from an op to any that starts after its end, so the pools hold at the planned times.

    That is valid only if those are the real times, so idling is forbidden.
    """
    constraints.add_disjunctions(v, (pair for pair in v.given.unordered() if v.compete(*pair)))
    for pair, ends_before in v.ends_before.items():
        v.model.add(ends_before >= v.ordered.get(pair, 0))  # Redundant: ordered ops do not overlap.
    for pool in v.scarce_pools:
        constraints.add_resource_flow(v, pool, v.ends_before)
    forbid_idling(v)


def forbid_idling(v: StreamVariables) -> None:
    """An op is released at its launch or exactly at one arrival, because only a wait can hold a stream back."""
    for op in v.ops:
        for other, is_cause in v.released_by[op].items():
            arrival = v.arrivals[op].get(other, v.launched[op])
            v.model.add(v.released[op] <= arrival + v.latest_end[op] * (1 - is_cause))
            if other != op:
                v.model.add(is_cause <= v.ordered[other, op])


def exclude_solution(v: StreamVariables, values: Values) -> None:
    """A no-good cut: some decision differs."""
    v.model.add(total(1 - binary if value(binary, values) > 0.5 else binary for binary in decisions_of(v)) >= 1)


def decisions_of(v: StreamVariables) -> list[Term]:
    """List the binaries of the streams, the modes and the order, which are all that a plan consists of."""
    binaries = [binary for row in (*v.on_stream, *v.in_mode) for binary in row.values()]
    return [*binaries, *(v.ordered.values() if v.problem.order == "free" else ())]


def _is_before(v: StreamVariables, first: int, second: int) -> Term:
    return v.ordered.get((first, second), int(v.given.has(first, second)))
