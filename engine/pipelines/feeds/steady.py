"""Proves that a card holds its feeds for ever, by simulating rounds until its state repeats."""

from dataclasses import dataclass

from streamplan.heuristics.budget import Budget
from streamplan.models.feeds import Counts, Feeds
from streamplan.models.simulator import Timeline, replay
from streamplan.pipelines.feeds.designs import Design
from streamplan.pipelines.feeds.unrolling import WORK_PER_OP, UnrolledFeeds, ops_in_round

MAX_ROUNDS, MAX_OPS = 32, 100_000


@dataclass(frozen=True, slots=True)
class SteadyRun:
    """A design that is shown to hold its feeds: no frame ever misses its deadline."""

    design: Design
    counts: Counts
    rounds: int
    """After so many, the state is one that the card has been in before."""
    worst_ns: tuple[int, ...]
    """The longest latency of each class, from the first frame on."""


def steady_state(feeds: Feeds, design: Design, counts: Counts, budget: Budget) -> SteadyRun | None:
    """Simulate ever more rounds. Return None after a missed deadline, or if no state repeats within the limits."""
    rounds = 1 if feeds.arrivals == "in_step" else 2
    while rounds <= MAX_ROUNDS:
        ops = rounds * ops_in_round(feeds, design, counts)
        if ops > MAX_OPS or ops * WORK_PER_OP > budget.left:
            return None
        budget.spend(ops * WORK_PER_OP)
        run = UnrolledFeeds(feeds, design, counts, rounds)
        timeline = replay(run.execution())
        ends = [(frame, frame.end_ns(timeline.finish_ns)) for frame in run.frames]
        if any(end_ns - frame.arrival_ns > feeds.classes[frame.kind].deadline_ns for frame, end_ns in ends):
            return None
        if repeat := _first_repeat(run, timeline):
            worst = [0] * len(counts)
            for frame, end_ns in ends:
                if end_ns <= repeat * feeds.round_ns:  # Every later frame is a copy of one of these.
                    worst[frame.kind] = max(worst[frame.kind], end_ns - frame.arrival_ns)
            return SteadyRun(design, counts, repeat, tuple(worst))
        rounds *= 2
    return None


def _first_repeat(run: UnrolledFeeds, timeline: Timeline) -> int | None:
    """Find the first round that ends in a state seen before.

    The state at a round's end is what each unfinished op is doing, and since when. That decides all that follows. An op
    counts as unfinished while an event that it recorded may still be on its way.
    """
    card, each = run.feeds.card, run.submissions // run.rounds
    lag_ns = card.event_latency_ns + card.event_wait_ns * run.design.batch
    seen: set[tuple[tuple[int, bool, int], ...]] = {()}
    for turn in range(1, run.rounds + 1):
        now_ns, state = turn * run.feeds.round_ns, []
        for op in range(turn * each):
            has_begun = timeline.start_ns[op] < now_ns
            if not has_begun or timeline.finish_ns[op] + lag_ns > now_ns:
                since_ns = timeline.start_ns[op] if has_begun else min(now_ns, timeline.ready_ns[op])
                state.append((op - turn * each, has_begun, since_ns - now_ns))
        if tuple(state) in seen:
            return turn
        seen.add(tuple(state))
    return None
