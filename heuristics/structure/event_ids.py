"""Numbers a plan's events, so that a runtime needs few event objects."""

from collections import defaultdict, deque
from dataclasses import replace

from streamplan.models.plan import Event, Plan
from streamplan.models.topology import invert, lowest_first_order

LARGE_OPS, MAX_KNOWN = 5000, 64
"""In a larger plan an op remembers at most this many streams. To forget one only forgoes some reuse."""
COMPILED_OPS = 20_000


def with_event_ids(plan: Plan) -> Plan:
    """Give each event of a valid plan an id, counted on each device. An id is reused only where that is safe.

    A wait consumes its record. So the old event's wait must be over, at any durations, both before the new record,
    which would be lost, and before the new wait begins, which could take the old record for its own.
    """
    if not plan.events:
        return plan
    names = [name for stream in plan.streams for name in stream.ops]
    number = dict(zip(names, range(len(names)), strict=True))
    records, waits = [number[e.record] for e in plan.events], [number[e.wait] for e in plan.events]
    if len(names) >= COMPILED_OPS and len(plan.streams) <= MAX_KNOWN:
        from streamplan.heuristics.structure.kernels.event_ids import large_event_ids

        lengths, devices = [len(stream.ops) for stream in plan.streams], [stream.device for stream in plan.streams]
        ids = large_event_ids(lengths, devices, records, waits)
    else:
        ids = _event_ids(plan, list(zip(records, waits, strict=True)))
    ends = [names[op] for op in records], [names[op] for op in waits]
    return replace(plan, events=tuple(map(Event, *ends, ids)))


def _event_ids(plan: Plan, events: list[tuple[int, int]]) -> list[int]:
    stream_of = [at for at, stream in enumerate(plan.streams) for _ in stream.ops]
    before = [[op - 1] if op and stream_of[op - 1] == stream_of[op] else [] for op in range(len(stream_of))]
    for record, wait in dict.fromkeys(events):
        before[wait].append(record)

    clocks: dict[int, dict[int, int]] = {}  # for each other stream, its last op that this op follows
    used_ids: dict[int, deque[tuple[int, int]]] = defaultdict(deque)  # by stream: (the op that waited last, the id)
    id_count: dict[int, int] = defaultdict(int)
    ids = {}
    for op in lowest_first_order(before, invert(before)):
        own = stream_of[op]
        earlier = before[op]
        has_previous = bool(earlier) and stream_of[earlier[0]] == own
        clocks[op] = inherited = clocks[op - 1] if has_previous else {}
        if len(earlier) == has_previous:
            continue
        clock = dict(inherited)
        for record in earlier[has_previous:]:
            reused = None
            for stream, last in (clocks[record] | {stream_of[record]: record}).items():
                if reused is None and (queue := used_ids[stream]) and (waited := queue[0][0]) <= last:
                    is_over = waited < op if stream == own else waited <= inherited.get(stream, -1)
                    reused = queue.popleft()[1] if is_over else None
                if last > clock.get(stream, -1):
                    clock[stream] = last
            if reused is None:
                reused = id_count[plan.streams[own].device]
                id_count[plan.streams[own].device] += 1
            ids[record, op] = reused
            used_ids[own].append((op, reused))
        clocks[op] = _pruned(clock, used_ids) if len(clock) > MAX_KNOWN and len(stream_of) > LARGE_OPS else clock
    return [ids[event] for event in events]


def _pruned(clock: dict[int, int], used_ids: dict[int, deque[tuple[int, int]]]) -> dict[int, int]:
    """Shorten a vector clock to some of the streams that have an id which it makes reusable."""
    useful = [(stream, last) for stream, last in clock.items() if used_ids[stream] and used_ids[stream][0][0] <= last]
    return dict(useful[-MAX_KNOWN // 2 :])
