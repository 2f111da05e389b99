"""Derives the events that a given assignment of ops to streams needs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule


def with_data_events(
    problem: Problem, order: Sequence[int], stream: Sequence[int], mode: Sequence[int] | None = None
) -> Schedule:
    """A schedule with these streams and only the events that data needs, so ops may queue for cores.

    Under fixed order, `order` gives way to the graph order, and the events are those that the runtime derives.
    """
    mode = [0] * problem.size if mode is None else mode
    if problem.order == "fixed":
        return Schedule(range(problem.size), stream, mode, fixed_order_events(problem, stream))
    order = problem.launchable(order)
    return Schedule(order, stream, mode, reduced_events(problem.before, order, stream))


def fixed_order_events(problem: Problem, stream: Sequence[int]) -> list[tuple[int, int]]:
    """The events that a fixed-order runtime derives from the ops' streams.

    Of an op's consumers on a stream only the first waits; of its producers left there, only the last records.
    """
    served: set[tuple[int, int]] = set()
    events = []
    for op, earlier in enumerate(problem.before):
        own = stream[op]
        producers = [other for other in earlier if stream[other] != own and (other, own) not in served]
        served.update((other, own) for other in producers)
        events += [(other, op) for other in {stream[other]: other for other in producers}.values()]
    return events


def reduced_events(
    before: Sequence[Sequence[int]], order: Sequence[int], stream: Sequence[int], extra: Iterable[tuple[int, int]] = ()
) -> list[tuple[int, int]]:
    """The fewest events that order every edge and every `extra` pair, with none added: the transitive reduction.

    Each op has a vector clock, which says for each stream how far along it the op is known to come. It
    forgets the streams that no later op needs anything from, so thousands of short streams cost no more than a few.
    """
    also: dict[int, list[int]] = defaultdict(list)
    for record, wait in extra:
        also[wait].append(record)
    position = {op: at for at, op in enumerate(order)}
    foreign = {op: [other for other in {*before[op], *also.get(op, ())} if stream[other] != stream[op]] for op in order}
    readers = Counter(other for others in foreign.values() for other in others)
    owed: dict[int, int] = defaultdict(int)  # by stream: the pairs from its ops so far to other streams' later ops
    last = {stream[op]: op for op in order}
    clocks: dict[int, dict[int, int]] = {}  # An op shares its stream's clock until it waits; its own entry is left out.
    latest: dict[int, dict[int, int]] = {}
    events = []
    for op in order:
        own = stream[op]
        clock = shared = latest.pop(own, {})
        for other in sorted(foreign[op], key=position.__getitem__, reverse=True):
            if clock.get(stream[other], -1) < position[other]:
                events.append((other, op))
                clock = {known: at for known, at in clock.items() if owed[known]} if clock is shared else clock
                clock.update(
                    {known: at for known, at in clocks[other].items() if owed[known] and at > clock.get(known, -1)}
                )
                clock[stream[other]] = position[other]
            owed[stream[other]] -= 1
            readers[other] -= 1
            if not readers[other]:
                del clocks[other]
        if op in readers:
            clocks[op] = clock
            owed[own] += readers[op]
        if op != last[own]:
            latest[own] = clock
    return events
