"""Drives the policy of one card on a virtual clock, with seeded jitter."""

import heapq
import math
import random
from collections.abc import Iterator

from streamplan.models.feeds import Counts, Feeds
from streamplan.pipelines.feeds.designs import Design
from streamplan.pipelines.feeds.policy import Batch, Feed, Frame, Policy

WORK_PER_STEP = 0.008
"""To take one frame through one node."""


def steps_in_round(feeds: Feeds, design: Design, counts: Counts) -> int:
    return frames_in_round(feeds, counts) * len(design.nodes)


def frames_in_round(feeds: Feeds, counts: Counts) -> int:
    return sum(size * frames for size, frames in zip(counts, feeds.round_frames, strict=True))


def simulate(
    feeds: Feeds, design: Design, counts: Counts, rounds: int, seed: int = 0, round_ns: int | None = None
) -> Iterator[Frame]:
    """Yield each frame as it ends. A shorter `round_ns` speeds the cameras up.

    Each duration has a log-normal factor of mean 1, and also pays for one event of the hardware.
    """
    durations, delays, late_ns = random.Random(seed), random.Random(seed + 1), feeds.stress.arrival_jitter_ns
    ended: list[Frame] = []
    policy = Policy(
        feeds,
        design,
        lambda _feed: b"",
        ended.append,
        until_ns=rounds * (round_ns or feeds.round_ns),
        round_ns=round_ns,
        delay_ns=lambda: int(delays.random() * late_ns),
    )
    for kind, one in enumerate(feeds.classes):
        policy.members[kind] += [Feed(f"{one.name}[{at}]", kind) for at in range(counts[kind])]
    sigmas = [math.sqrt(math.log1p(node.jitter**2)) for node in design.nodes]
    event_ns = 0 if design.serial else feeds.hardware.event_latency_ns + feeds.hardware.event_wait_ns
    running: list[tuple[int, tuple[int, ...], Batch]] = []
    while (due_ns := policy.next_ns) is not None or running:
        now_ns = running[0][0] if due_ns is None or (running and running[0][0] < due_ns) else due_ns
        policy.advance(now_ns - 1)
        while running and running[0][0] == now_ns:
            policy.finish(heapq.heappop(running)[2], now_ns)
        policy.advance(now_ns)
        for batch in policy.start(now_ns):
            sigma, planned_ns = sigmas[batch.node], design.nodes[batch.node].duration_ns(len(batch.frames))
            duration_ns = round(planned_ns * math.exp(durations.gauss(-(sigma**2) / 2, sigma))) + event_ns
            heapq.heappush(running, (now_ns + duration_ns, batch.lane, batch))
        yield from ended
        ended.clear()
