"""Proves that a design cannot hold some feeds, in whatever order its queues are served. Events count as free."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

from streamplan.models.errors import quote
from streamplan.models.feeds import Counts, Feeds
from streamplan.pipelines.feeds.designs import Design
from streamplan.pipelines.feeds.unrolling import arrival_ns

WORK_PER_BOUND = 0.012
"""For each node and class."""


class _GroupLoad(NamedTuple):
    """A node's submissions for one frame of every feed of a class."""

    number: int
    fewest: int
    most: int
    shortest_ns: int
    total_ns: int
    slots: int
    """How many can run at once."""


def busy_ns(feeds: Feeds, design: Design, counts: Counts) -> Counter[str]:
    """Compute each pool's work in a round, summed over its units."""
    busy: Counter[str] = Counter()
    for kind, (size, frames) in enumerate(zip(counts, feeds.round_frames, strict=True)):
        for node in design.nodes if size else ():
            total_ns = frames * (design.submissions(node, size) * node.submit_ns + size * node.frame_ns)
            for pool, wanted in node.demands[kind].items():
                busy[pool] += wanted * total_ns
    return busy


def loads(feeds: Feeds, design: Design, counts: Counts) -> dict[str, float]:
    return {pool: ns / (feeds.pools[pool] * feeds.round_ns) for pool, ns in busy_ns(feeds, design, counts).items()}


def overloaded(feeds: Feeds, design: Design, counts: Counts) -> str | None:
    """Name a pool whose load is above 100%, if any. That is monotone in the feeds, so it can be bisected."""
    for pool, ns in busy_ns(feeds, design, counts).items():
        if ns > feeds.pools[pool] * feeds.round_ns:
            return f"the load of pool {quote(pool)} is above 100%"
    return None


def obstacle(feeds: Feeds, design: Design, counts: Counts) -> str | None:
    """Say why the design cannot hold these feeds, or return None if no bound rules it out."""
    if reason := overloaded(feeds, design, counts):
        return reason
    steps = {kind: _steps(feeds, design, kind, size) for kind, size in enumerate(counts) if size}
    for kind, chain in steps.items():
        one, frames = feeds.classes[kind], feeds.round_frames[kind]
        if _first_frame_ns(feeds, design, kind, counts[kind], chain) > one.deadline_ns:
            return f"a frame of {quote(one.name)} is late even with no queue"
        if design.serial and frames * sum(step.shortest_ns for step in chain) > feeds.round_ns:
            return f"a thread of {quote(one.name)} needs longer than its frame time"
        for node, step in zip(design.nodes, chain, strict=True):
            if frames * step.total_ns > step.slots * feeds.round_ns:
                return f"the load of {quote(node.name)} is above 100%"
    return _burst(feeds, design, steps) if feeds.arrivals == "in_step" else None


def least_cards(feeds: Feeds, counts: Counts) -> Fraction:
    """Bound the cards needed by the busiest pool's load at its lightest: full batches, and all stages merged."""
    busy: dict[str, Fraction] = {}
    for one, size, frames in zip(feeds.classes, counts, feeds.round_frames, strict=True):
        held = [(stage, feeds.demand_of(one, stage.demand)) for stage in feeds.stages]
        for pool in {pool for _, demand in held for pool in demand}:
            users = [(stage, demand[pool]) for stage, demand in held if pool in demand]
            fixed = max(Fraction(wanted * stage.submit_ns, stage.max_batch) for stage, wanted in users)
            each = fixed + sum(wanted * stage.frame_ns for stage, wanted in users)
            busy[pool] = busy.get(pool, 0) + size * frames * each
    return max(ns / (feeds.pools[pool] * feeds.round_ns) for pool, ns in busy.items())


def load_limit(feeds: Feeds, most: int) -> int:
    """Find the most feeds, up to `most`, that `least_cards` allows on a card."""
    return bisect_left(range(1, most + 1), True, key=lambda total: least_cards(feeds, feeds.mix(total)) > 1)


def _steps(feeds: Feeds, design: Design, kind: int, size: int) -> list[_GroupLoad]:
    steps = []
    for node in design.nodes:
        number = design.submissions(node, size)
        slots = min(feeds.pools[pool] // wanted for pool, wanted in node.demands[kind].items())
        fewest, total_ns = size // number, number * node.submit_ns + size * node.frame_ns
        steps.append(_GroupLoad(number, fewest, -(-size // number), node.duration_ns(fewest), total_ns, slots))
    return steps


def _first_frame_ns(feeds: Feeds, design: Design, kind: int, size: int, chain: Sequence[_GroupLoad]) -> int:
    """Bound the first frame's latency. At each node it waits for the last frame of its batch to get there."""
    ends: list[int] = []
    paths: list[int] = []
    for node, step, before in zip(design.nodes, chain, _before(design), strict=True):
        path_ns = max((paths[at] for at in before), default=0)
        full_ns = arrival_ns(feeds, feeds.round_ns, kind, step.most - 1, size, 0) + path_ns
        ends.append(max([full_ns, *(ends[at] for at in before)]) + node.duration_ns(step.most))
        paths.append(path_ns + step.shortest_ns)
    return max(ends) - arrival_ns(feeds, feeds.round_ns, kind, 0, size, 0)


def _before(design: Design) -> list[Sequence[int]]:
    """List the nodes that each node waits for. A feed's own thread takes even side-by-side stages in turn."""
    return [(at - 1,) if design.serial and at else node.after for at, node in enumerate(design.nodes)]


def _heads_ns(chain: Sequence[_GroupLoad], before: Sequence[Sequence[int]], order: Iterable[int]) -> list[int]:
    """Bound the time before any submission of each node: all its frames must pass each earlier node's few slots."""
    heads, seen = [0] * len(chain), list[int]()
    for at in order:
        between_ns = dict.fromkeys(before[at], 0)
        for earlier in (other for other in reversed(seen) if other in between_ns):
            other = chain[earlier]
            waves = -(-chain[at].fewest // (other.most * other.slots))
            heads[at] = max(heads[at], heads[earlier] + waves * other.shortest_ns + between_ns[earlier])
            for further in before[earlier]:
                between_ns[further] = max(between_ns.get(further, 0), between_ns[earlier] + other.shortest_ns)
        seen.append(at)
    return heads


def _burst(feeds: Feeds, design: Design, steps: dict[int, list[_GroupLoad]]) -> str | None:
    """Test the burst of first frames, which all arrive at once, by energetic reasoning.

    Work that is due by some time must fit between its earliest start and then.
    """
    jobs: dict[str, list[tuple[int, int, int]]] = {}
    before, order = _before(design), range(len(design.nodes))
    behind = [[later for later in order if at in before[later]] for at in order]
    for kind, chain in steps.items():
        heads, tails = _heads_ns(chain, before, order), _heads_ns(chain, behind, reversed(order))
        windows = zip(design.nodes, chain, heads, tails, strict=True)
        for node, step, head_ns, tail_ns in windows:
            due_ns = feeds.classes[kind].deadline_ns - tail_ns
            if head_ns + -(-step.number // step.slots) * step.shortest_ns > due_ns:
                return f"{quote(node.name)} cannot serve a burst of frames in time"
            for pool, wanted in node.demands[kind].items():
                jobs.setdefault(pool, []).append((due_ns, head_ns, wanted * step.total_ns))
    for pool, work in jobs.items():
        work.sort()
        for from_ns in {head_ns for _, head_ns, _ in work}:
            total_ns = 0
            for due_ns, head_ns, ns in work:
                if head_ns >= from_ns and (total_ns := total_ns + ns) > feeds.pools[pool] * (due_ns - from_ns):
                    return f"pool {quote(pool)} cannot serve a burst of frames in time"
    return None
