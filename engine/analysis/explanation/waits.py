"""Classifies the events of a plan: needed for data, needed to keep capacity, redundant or late."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from streamplan.analysis.playback import Playback
from streamplan.analysis.rerun import Pair, crossing_edges, order_without_events, value_ns, with_events
from streamplan.models.execution import Execution
from streamplan.models.simulator import replay
from streamplan.models.usage import usage

TRIAL_TASKS = 100_000
"""Tasks to simulate in trying doubtful waits one at a time."""


@dataclass(frozen=True, slots=True)
class NamedEvent:
    record: str
    wait: str


@dataclass(frozen=True, slots=True, kw_only=True)
class EventKinds:
    """A plan's events by their purpose. Each is of exactly one of four kinds."""

    data: int
    capacity: int
    redundant: tuple[NamedEvent, ...]
    """The rest of the plan already gives their order."""
    late: tuple[NamedEvent, ...]
    """They hold an op back for longer than its data or its cores need."""
    saved_ns: int
    """By a re-simulation without the redundant ones, and with the data's own events in place of the late ones."""


def classify_events(playback: Playback) -> tuple[EventKinds, list[Pair]]:
    """Classify the events, and list those that the plan would have if it did not need to keep capacity."""
    execution, events = playback.execution, playback.placement.events
    edges = crossing_edges(execution)

    def completed(kept: Sequence[Pair]) -> list[Pair]:
        return [*kept, *_unimplied(execution, kept, set(edges).difference(kept))]

    useful = _unimplied(execution, (), events)
    redundant = set(events).difference(useful)
    ordering = set(useful).difference(edges)
    strict = playback.plan.request is not None and playback.plan.request.capacity == "strict"
    late = [] if strict else _with_room(playback, sorted(ordering))

    def without(dropped: Iterable[Pair]) -> Execution:
        gone = set(dropped)
        return with_events(execution, completed([event for event in useful if event not in gone]))

    def lacks_room(dropped: Iterable[Pair]) -> bool:
        """Whether, without these events, more ops queue for cores or the memory overflows further."""
        timeline = replay(changed := without(dropped))
        uses = zip(usage(changed, timeline, playback.verdict.period_ns), playback.verdict.usage, strict=True)
        needs_memory = any(use.excess_bytes > before.excess_bytes for use, before in uses)
        return needs_memory or timeline.queued_ns > playback.timeline.queued_ns

    if late and lacks_room(late):  # Some make room for a later op.
        doubtful, late = late[: TRIAL_TASKS // len(execution.before)], []
        for event in doubtful:
            if not lacks_room([*late, event]):
                late.append(event)
    saved_ns = playback.value_ns - value_ns(without(late), playback.is_throughput) if late or redundant else 0
    capacity = ordering.difference(late)

    def named(pairs: Iterable[Pair]) -> tuple[NamedEvent, ...]:
        in_time = sorted(pairs, key=lambda pair: (playback.timeline.start_ns[pair[1]], pair))
        return tuple(NamedEvent(playback.name(record), playback.name(wait)) for record, wait in in_time)

    waits = EventKinds(
        data=len(useful) - len(ordering),
        capacity=len(capacity),
        redundant=named(redundant),
        late=named(late),
        saved_ns=saved_ns,
    )
    return waits, completed([event for event in events if event not in capacity]) if capacity else list(events)


def _unimplied(execution: Execution, kept: Iterable[Pair], candidates: Iterable[Pair]) -> list[Pair]:
    """Keep the candidates whose order does not follow from streams, transfers, `kept` and the other candidates."""
    before = order_without_events(execution)
    for record, wait in kept:
        before[wait].append(record)
    asked: dict[int, list[int]] = defaultdict(list)
    for record, wait in sorted(candidates):
        asked[wait].append(record)
        before[wait].append(record)
    readers = [0] * len(before)
    for earlier in before:
        for other in earlier:
            readers[other] += 1
    records = {record for row in asked.values() for record in row}
    bit = {task: at for at, task in enumerate(task for task in execution.order if task in records)}
    ancestors: dict[int, int] = {}  # a bit for each record that a task comes after
    needed = []
    for task in execution.order if asked else ():
        known = 0
        for other in before[task]:
            readers[other] -= 1
            known |= ancestors[other] if readers[other] else ancestors.pop(other)
        needed += [(record, task) for record in asked.get(task, ()) if not known >> bit[record] & 1]
        for other in before[task]:
            if other in bit:
                known |= 1 << bit[other]
        if readers[task]:
            ancestors[task] = known
    return needed


def _with_room(playback: Playback, events: Sequence[Pair]) -> list[Pair]:
    """Keep the events whose waiting op had all its cores free from when its data was there until the record."""
    if not events:
        return []
    finish = playback.timeline.finish_ns
    before = order_without_events(playback.execution)
    for source, target in crossing_edges(playback.execution):
        before[target].append(source)

    def has_room(record: int, wait: int) -> bool:
        since_ns = max((finish[other] for other in before[wait]), default=0)
        return not playback.causes.holding.lacking(wait, since_ns, finish[record])

    return [event for event in events if has_room(*event)]
