"""Reads the feeds of a live run, plans their cards, and decides whether one more may join."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from streamplan.catalog.presets import preset
from streamplan.formats.content import read_bytes
from streamplan.formats.feeds_json import feeds_from_json
from streamplan.formats.json_text import parse_json
from streamplan.formats.pipeline_json import kind_of
from streamplan.heuristics.budget import Budget
from streamplan.importers.registry import importer_of
from streamplan.models.errors import InputError, StreamplanError, quote
from streamplan.models.feeds import Counts, Feeds
from streamplan.models.hardware import Hardware
from streamplan.pipelines.answer import phase
from streamplan.pipelines.feeds.bounds import loads
from streamplan.pipelines.feeds.capacity import most_feeds
from streamplan.pipelines.feeds.cards import assign_cards
from streamplan.pipelines.feeds.designs import Design, StageGroup, all_designs
from streamplan.pipelines.feeds.room import design_with_room, lack_of_room
from streamplan.pipelines.live.crew import Post
from streamplan.pipelines.live.tally import NodeTimes
from streamplan.system.outputs import FilePath

HANDOFF_NS = 50_000
"""Assumed, where the file has no measured one."""
MAX_FRAME_RATE = 50_000
"""Frames a second, of all feeds together."""
_PLANNING_WORK, _ADMISSION_WORK, _FEWEST_CALLS = 1500, 1000, 20


class FeedRefusedError(StreamplanError):
    """A feed may not join, as it would break the others' deadlines. The message has the reason."""


class CardPlan(NamedTuple):
    design: Design
    counts: Counts


def read_document(path: FilePath) -> dict[str, Any]:
    data = read_bytes(path)
    document: dict[str, Any] = {} if importer_of(data) else parse_json(data, os.fspath(path))
    if kind_of(document) != "feeds":
        raise InputError(f'{path}: this is no pipeline file of the kind "feeds"; give one, or leave out --stages')
    return document


def live_feeds(document: object, path: FilePath, dims: Mapping[str, int] | None, hardware: Hardware | None) -> Feeds:
    """Build the feeds as they run here: each stage is its own call, and a video's path starts at the file."""
    feeds = feeds_from_json(document, os.fspath(path), dims or {}, hardware, preset)
    classes = tuple(replace(one, video=one.video and str(Path(path).parent / one.video)) for one in feeds.classes)
    return replace(feeds, classes=classes, handoff_ns=HANDOFF_NS if feeds.handoff_ns is None else feeds.handoff_ns)


def stages_file(stages: FilePath | ModuleType) -> Path:
    given = getattr(stages, "__file__", None) if isinstance(stages, ModuleType) else stages
    if not isinstance(given, str | os.PathLike):
        raise InputError("stages run in worker processes, which import them; give the path of their Python file")
    if not Path(given).is_file():
        raise InputError(f"{given}: there is no such file; give the Python file that has the stages")
    return Path(given)


def plan_cards(feeds: Feeds, seed: int) -> list[CardPlan]:
    """Spread the feeds as `pipeline` does. A card whose design fails under jitter takes one that does not, if found."""
    if (rate := sum(size * one.fps for size, one in zip(feeds.given, feeds.classes, strict=True))) > MAX_FRAME_RATE:
        raise InputError(f"the feeds send {rate:,.0f} frames a second, and {MAX_FRAME_RATE:,} is the most; give fewer")
    budget = Budget(work=_PLANNING_WORK, seed=seed)
    with phase(budget, budget.left * 0.4) as portion:
        capacity = most_feeds(feeds, all_designs(feeds), portion)
    with phase(budget, budget.left * 0.6) as portion:
        cards = assign_cards(feeds, capacity, portion).cards
    chosen = {card.counts: card.design for card in cards}
    for counts, design in chosen.items():
        if not budget.exhausted and lack_of_room(feeds, design, counts, budget):
            chosen[counts] = design_with_room(feeds, capacity.designs, counts, budget) or design
    return [CardPlan(chosen[card.counts], card.counts) for card in cards]


def home_pool(feeds: Feeds, node: StageGroup) -> str:
    """Name the pool whose workers run a node: the first that it demands."""
    return next(pool for pool in node.demands[0] if pool in feeds.whole_pools)


def posts(feeds: Feeds, cards: Sequence[CardPlan]) -> dict[Post, int]:
    """Count the workers of each card's pools: one for each submission that can run at once."""
    sizes: dict[Post, int] = {}
    for card, plan in enumerate(cards):
        for home in dict.fromkeys(home_pool(feeds, node) for node in plan.design.nodes):
            demands = [node.demands[0] for node in plan.design.nodes if home_pool(feeds, node) == home]
            shared = [pool for pool in feeds.whole_pools if all(pool in demand for demand in demands)]
            sizes[card, home] = min(feeds.pools[pool] // min(demand[pool] for demand in demands) for pool in shared)
    return sizes


def admit(
    feeds: Feeds, cards: Sequence[CardPlan], kind: int, seen: Mapping[tuple[str, ...], NodeTimes]
) -> tuple[int, Design]:
    """Find the least loaded card that has room for one more feed, with any batch. Raises `FeedRefusedError`.

    A node that has run slower than planned counts as it ran.
    """

    def as_seen(node: StageGroup) -> StageGroup:
        times = seen.get(node.stages, NodeTimes())
        factor = max(1, times.slowdown) if times.calls >= _FEWEST_CALLS else 1
        return replace(node, submit_ns=round(node.submit_ns * factor), frame_ns=round(node.frame_ns * factor))

    def yield_to_scheduler() -> None:
        time.sleep(0)

    reasons, budget = [], Budget(work=_ADMISSION_WORK)
    for card in sorted(range(len(cards)), key=lambda at: max(loads(feeds, *cards[at]).values(), default=0)):
        design, counts = cards[card]
        more = tuple(size + (at == kind) for at, size in enumerate(counts))
        slowed = replace(design, nodes=tuple(map(as_seen, design.nodes)))
        others = () if feeds.batch or design.serial else range(1, max(node.max_batch for node in design.nodes) + 1)
        for batch in dict.fromkeys((design.batch, *others)):
            if batch != design.batch and budget.exhausted:
                break
            if not (reason := lack_of_room(feeds, replace(slowed, batch=batch), more, budget, yield_to_scheduler)):
                return card, replace(design, batch=batch)
            reasons.append(reason)
    where = "the card" if len(cards) == 1 else f"the least loaded of {len(cards)} cards"
    raise FeedRefusedError(
        f"one more feed of {quote(feeds.classes[kind].name)} is refused: with it, on {where}, {reasons[0]}"
    )
