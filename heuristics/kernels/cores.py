"""Finds when an op can have its cores, under each of the three capacity promises.

A plan has no start times, so an op whose cores are short is held back by one more event, on a *blocker*.
An op is only ever put where it disturbs none that is placed, so the decoded times are the simulated ones.
"""

from streamplan.heuristics.compiled import step
from streamplan.heuristics.kernels.arrays import LOOK_BACK, NEVER, DecoderState, Genome, Tables
from streamplan.heuristics.kernels.waits import add_wait, is_covered, ready_with


@step
def collect_nearby(t: Tables, g: Genome, s: DecoderState, mode: int, since: int) -> tuple[int, int]:
    """Put in `s.nearby` the ops that hold one of this mode's pools after `since`.

    Return their count, and the time before which the list is incomplete.
    """
    count, floor = 0, 0
    for stream in range(len(s.tail)):
        other, depth = s.tail[stream], 0
        while s.finish[other] > since:
            if depth == g.look_back[0]:
                floor = max(floor, s.finish[other])
                break
            s.nearby[count] = other
            count += t.pool_bits[s.chosen[other]] & t.pool_bits[mode] != 0
            other, depth = s.previous[other], depth + 1
    return count, floor


@step
def _next_release(t: Tables, s: DecoderState, nearby: int, mode: int, now: int) -> int:
    """The time at which the next running op frees its cores, or 0 if the mode fits at this instant."""
    overflow, release = 0, NEVER
    for word in range(len(t.guard)):
        total = t.headroom[word] + t.packed[mode, word]
        for i in range(nearby):
            other = s.nearby[i]
            running = (s.start[other] <= now) & (now + t.gap < s.finish[other])
            total += t.packed[s.chosen[other], word] * running
            overflow |= total & t.guard[word]
            release = min(release, s.finish[other] if running else NEVER)
    return release - t.gap if overflow else 0


@step
def earliest_fit(t: Tables, s: DecoderState, nearby: int, mode: int, start: int) -> int:
    """The first time from `start` on at which the mode fits for its whole duration."""
    while True:
        release, i = _next_release(t, s, nearby, mode, start), 0
        while not release and i < nearby:
            if start < s.start[s.nearby[i]] < start + t.duration[mode] - t.gap:
                release = _next_release(t, s, nearby, mode, s.start[s.nearby[i]])
            i += 1
        if not release:
            return start
        start = release


@step
def may_queue(t: Tables, s: DecoderState, nearby: int, mode: int, stream: int, ready: int, fit: int) -> bool:
    """Whether an op that is ready before it fits would stay queued until `fit`, and not take another's cores."""
    now = ready
    while now < fit:
        overflow, release = 0, NEVER
        for word in range(len(t.guard)):
            total = t.headroom[word] + t.packed[mode, word]
            for i in range(nearby):
                other = s.nearby[i]
                goes_first = s.ready[other] < ready or (s.ready[other] == ready and s.stream[other] < stream)
                if now + t.gap < s.finish[other] and (s.start[other] < now or (s.start[other] == now and goes_first)):
                    total += t.packed[s.chosen[other], word]
                    overflow |= total & t.guard[word]
                    release = min(release, s.finish[other])
        if not overflow:
            return False
        now = release - t.gap
    return True


@step
def best_blocker(t: Tables, g: Genome, s: DecoderState, tail: int, count: int, fit: int) -> tuple[int, int]:
    """The op to wait for so as to be ready at `fit` or as soon after as can be, and that ready time.

    It need not hold the cores itself: an earlier op hides some of the event's latency.
    """
    best, best_ready = -1, NEVER
    for stream in range(len(s.tail)):
        other, depth = s.tail[stream], 0
        while other >= 0 and depth <= g.look_back[0] and not is_covered(g, s, tail, count, other):
            ready = ready_with(t, g, s, tail, count, other)
            if ready < fit:
                break
            if ready <= best_ready:
                best, best_ready = other, ready
            other, depth = s.previous[other], depth + 1
    return best, best_ready


@step
def order_strictly(
    t: Tables, g: Genome, s: DecoderState, mode: int, tail: int, count: int, ready: int
) -> tuple[int, int]:
    """Add waits until the op fits beside the heaviest op of each stream that it does not follow.

    Unordered ops lie on different streams, so no set of them can then exceed a pool. Return (count, ready time).
    """
    for pool in range(len(t.pool_size)):
        while t.demand[mode, pool]:
            total, blocker = t.demand[mode, pool], -1
            for stream in range(len(s.tail)):
                other, depth, most, heaviest = s.tail[stream], 0, 0, -1
                while other >= 0 and s.peak[other, pool] > most and not is_covered(g, s, tail, count, other):
                    held = t.demand[s.chosen[other], pool] if depth < LOOK_BACK else s.peak[other, pool]
                    if held > most:
                        most, heaviest = held, other
                    other, depth = s.previous[other], depth + 1
                total += most
                if most and (blocker < 0 or s.finish[heaviest] < s.finish[blocker]):
                    blocker = heaviest
            if total <= t.pool_size[pool]:
                break
            ready = ready_with(t, g, s, tail, count, blocker)
            count = add_wait(g, s, count, blocker)
    return count, ready
