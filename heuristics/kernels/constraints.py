"""Keeps the decoder to users' constraints, and prices those that a schedule breaks.

A *breach* is in ns: the lateness of each op that misses its deadline, and some typical durations for every fault.
"""

from streamplan.heuristics.compiled import step
from streamplan.heuristics.kernels.arrays import (
    APART,
    APART_AT,
    DUE,
    GROUP,
    GROUP_LABEL,
    MEMBER,
    MEMBER_AT,
    ORDERED,
    RIVAL,
    RIVAL_AT,
    SETS,
    SETS_AT,
    TYPICAL,
    DecoderState,
    Genome,
    Ints,
    Tables,
)
from streamplan.heuristics.kernels.queueing import QueueState

CLASH = 4
"""What a fault in streams or in order counts, in typical durations."""


@step
def entry(c: Ints, which: int, at: int) -> int:
    """An entry of one of the lists in `Tables.constraints`."""
    return int(c[c[which] + at])


@step
def _length(c: Ints, which: int) -> int:
    return int(c[which + 1] - c[which])


@step
def _first(c: Ints, group: int) -> int:
    return entry(c, MEMBER, entry(c, MEMBER_AT, group))


@step
def _group_stream(c: Ints, position: Ints, placed: int, stream: Ints, group: int) -> int:
    """The stream of the group's label, or of its ops that are placed; else -1."""
    if entry(c, GROUP_LABEL, group) >= 0:
        return entry(c, GROUP_LABEL, group)
    for at in range(entry(c, MEMBER_AT, group), entry(c, MEMBER_AT, group + 1)):
        if position[entry(c, MEMBER, at)] < placed:
            return int(stream[entry(c, MEMBER, at)])
    return -1


@step
def bar_streams(t: Tables, g: Genome, s: DecoderState, op: int, required: int) -> int:
    """Mark in `s.barred` the streams that an op of a group may not take. Return the one that it must take, or -1.

    If it may take none, it is let go anywhere, at the price of a breach.
    """
    c = t.constraints
    group, left = entry(c, GROUP, op), len(s.tail)
    own = t.label[op] if t.label[op] >= 0 else _group_stream(c, g.position, s.cursor[0], s.stream, group)
    for stream in range(len(s.tail)):
        s.barred[stream] = 0
    if own >= 0:
        return int(own)
    for at in range(entry(c, APART_AT, group), entry(c, APART_AT, group + 1)):
        stream = _group_stream(c, g.position, s.cursor[0], s.stream, entry(c, APART, at))
        if stream >= 0 and not s.barred[stream]:
            s.barred[stream], left = 1, left - 1
    if not left:
        s.breach[op] = CLASH * entry(c, TYPICAL, 0)
        for stream in range(len(s.tail)):
            s.barred[stream] = 0
    return -1 if required >= 0 and s.barred[required] else required


@step
def set_count(c: Ints, op: int) -> int:
    """In how many sets of rivals the op is."""
    return entry(c, SETS_AT, op + 1) - entry(c, SETS_AT, op) if len(c) else 0


@step
def last_rival(c: Ints, position: Ints, placed: int, op: int, which: int) -> int:
    """The last op placed of one of the op's sets, or -1. The op waits for it."""
    rivals, last = entry(c, SETS, entry(c, SETS_AT, op) + which), -1
    for at in range(entry(c, RIVAL_AT, rivals), entry(c, RIVAL_AT, rivals + 1)):
        other = entry(c, RIVAL, at)
        if position[other] < placed and (last < 0 or position[other] > position[last]):
            last = other
    return last


@step
def lateness(c: Ints, gap: int, op: int, start: int, finish: int) -> int:
    late = max(start, finish - gap) - entry(c, DUE, op)
    return int(late + entry(c, TYPICAL, 0)) if late > 0 else 0


@step
def align_groups(c: Ints, stream: Ints, old: Ints) -> None:
    """Move each group to its label's stream, or else to that of an op which has left its `old` one."""
    for group in range(_length(c, GROUP_LABEL)):
        own = stream[_first(c, group)]
        for at in range(entry(c, MEMBER_AT, group), entry(c, MEMBER_AT, group + 1)):
            if stream[entry(c, MEMBER, at)] != old[entry(c, MEMBER, at), 0]:
                own = stream[entry(c, MEMBER, at)]
        for at in range(entry(c, MEMBER_AT, group), entry(c, MEMBER_AT, group + 1)):
            stream[entry(c, MEMBER, at)] = entry(c, GROUP_LABEL, group) if entry(c, GROUP_LABEL, group) >= 0 else own


@step
def _follows(t: Tables, previous: Ints, first: int, second: int, reached: Ints) -> bool:
    """Whether edges, and streams that keep the graph order, lead from one op to the other."""
    for op in range(first, second + 1):
        reached[op] = op == first or (previous[op] >= first and reached[previous[op]] > 0)
        for at in range(t.before_at[op], t.before_at[op + 1]):
            if t.before[at] >= first and reached[t.before[at]]:
                reached[op] = 1
    return first < second and reached[second] > 0


@step
def fixed_order_breach(t: Tables, q: QueueState) -> int:
    """The breach of a timed schedule of fixed order, whose groups are aligned. It uses up `q.following`."""
    c, stream, start, finish, clashes, late = t.constraints, q.stream, q.start, q.finish, 0, 0
    for op in range(len(stream)):
        q.previous[op] = -1
    for op in range(len(stream)):
        late += lateness(c, t.gap, op, start[op], finish[op])
        if q.following[op] >= 0:
            q.previous[q.following[op]] = op
    for group in range(_length(c, GROUP_LABEL)):
        for at in range(entry(c, APART_AT, group), entry(c, APART_AT, group + 1)):
            clashes += stream[_first(c, group)] == stream[_first(c, entry(c, APART, at))]
    for at in range(0, _length(c, ORDERED), 2):
        clashes += not _follows(t, q.previous, entry(c, ORDERED, at), entry(c, ORDERED, at + 1), q.following)
    for rivals in range(_length(c, RIVAL_AT) - 1):
        for at in range(entry(c, RIVAL_AT, rivals), entry(c, RIVAL_AT, rivals + 1)):
            for other in range(entry(c, RIVAL_AT, rivals), at):
                a, b = entry(c, RIVAL, at), entry(c, RIVAL, other)
                clashes += max(start[a], start[b]) < min(finish[a], finish[b]) - t.gap
    return int(late + clashes * CLASH * entry(c, TYPICAL, 0))
