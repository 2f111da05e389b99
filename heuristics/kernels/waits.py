"""Finds the events that an op must wait for. Those under trial are the first `count` entries of `trial`."""

from streamplan.heuristics.compiled import step
from streamplan.heuristics.kernels.arrays import DecoderState, Genome, Tables
from streamplan.heuristics.kernels.constraints import last_rival, set_count


@step
def follows(g: Genome, s: DecoderState, op: int, other: int) -> bool:
    """Whether what is placed already orders `op` after `other`."""
    return bool(s.clock[op, s.stream[other]] >= g.position[other])


@step
def collect_needs(t: Tables, g: Genome, s: DecoderState, op: int) -> int:
    """Put in `s.needs` the predecessors and rivals that no other of them follows: at most one a stream. Count them."""
    count, end = 0, t.before_at[op + 1]
    for at in range(t.before_at[op], end + set_count(t.constraints, op)):
        other = t.before[at] if at < end else last_rival(t.constraints, g.position, s.cursor[0], op, at - end)
        implied, kept = other < 0, 0
        for i in range(count):
            implied |= follows(g, s, s.needs[i], other)
        if implied:
            continue
        for i in range(count):
            if not follows(g, s, other, s.needs[i]):
                s.needs[kept] = s.needs[i]
                kept += 1
        s.needs[kept] = other
        count = kept + 1
    return count


@step
def data_waits(t: Tables, g: Genome, s: DecoderState, needs: int, tail: int) -> tuple[int, int]:
    """Try the waits that the op's data needs after `tail`. Return their count and the op's ready time."""
    count, released = 0, max(s.finish[tail], s.launched[0])
    for i in range(needs):
        other = s.needs[i]
        if not follows(g, s, tail, other):
            s.trial[count] = other
            count += 1
            released = max(released, s.finish[other] + t.latency)
    return count, released + count * t.wait


@step
def is_covered(g: Genome, s: DecoderState, tail: int, count: int, other: int) -> bool:
    """Whether the op under trial already follows `other`."""
    covered = follows(g, s, tail, other)
    for i in range(count):
        covered |= follows(g, s, s.trial[i], other)
    return covered


@step
def ready_with(t: Tables, g: Genome, s: DecoderState, tail: int, count: int, blocker: int) -> int:
    """The ready time with one more wait, and without those that it implies."""
    released, wait_cost = max(s.finish[tail], s.launched[0], s.finish[blocker] + t.latency), t.wait
    for i in range(count):
        if not follows(g, s, blocker, s.trial[i]):
            released = max(released, s.finish[s.trial[i]] + t.latency)
            wait_cost += t.wait
    return int(released + wait_cost)


@step
def add_wait(g: Genome, s: DecoderState, count: int, blocker: int) -> int:
    """Add a wait, drop those that it implies, and return the new count."""
    kept = 0
    for i in range(count):
        if not follows(g, s, blocker, s.trial[i]):
            s.trial[kept] = s.trial[i]
            kept += 1
    s.trial[kept] = blocker
    return kept + 1
