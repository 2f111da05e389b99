"""Describes the result for some video feeds in sentences and tables."""

from collections.abc import Sequence
from itertools import groupby

from streamplan.models.errors import listing
from streamplan.models.feeds import Counts, Feeds
from streamplan.models.values import counted, show_us
from streamplan.pipelines.feeds.bounds import loads
from streamplan.pipelines.feeds.capacity import CardCapacity
from streamplan.pipelines.feeds.cards import CardAssignment
from streamplan.pipelines.feeds.designs import Design
from streamplan.pipelines.feeds.room import MAX_LOST, Recommendation
from streamplan.pipelines.feeds.steady import SteadyRun
from streamplan.pipelines.feeds.stress import StressTrial
from streamplan.reporting.sections import Table

_DESIGN = ["batch", "merged", "worst ms", "busiest"]


def capacities(feeds: Feeds, serial: CardCapacity, planned: CardCapacity) -> list[str | Table]:
    rows, lines = [["design", "feeds", "bound", *_DESIGN]], []
    for name, found in (("serial", serial), ("planned", planned)):
        cells = _design(feeds, held.design, held.counts, held) if (held := found.held) else ["-"] * len(_DESIGN)
        rows.append([name, str(found.feeds), "-" if found.bound is None else str(found.bound), *cells])
        lines.append(f"{name.capitalize()}: {_one_more(found)}")
    stages = ", ".join(f"{s.name} {s.submit_ns / 1000:g} + {s.frame_ns / 1000:g}" for s in feeds.stages)
    mix = ", in the proportions of the classes" if len(feeds.classes) > 1 else ""
    pinned = f" The batch is pinned at {feeds.batch}." if feeds.batch else ""
    return [
        Table(rows, ["feeds", "bound", "batch", "worst ms"], 1),
        f"Simulated until the state repeats, with the cameras {feeds.arrivals.replace('_', ' ')}{mix}.{pinned} "
        f"Given times, in us a submission + us a frame: {stages}.",
        *lines,
    ]


def cards(feeds: Feeds, spread: CardAssignment) -> list[str | Table]:
    rows, first = [["card", "feeds", *_DESIGN]], 0
    for card, alike in groupby(spread.cards):
        last = first + len(list(alike)) - 1
        mix = ", ".join(f"{size} {one.name}" for size, one in zip(card.counts, feeds.classes, strict=True) if size)
        which = f"{first}-{last}" if last > first else str(first)
        rows.append([which, mix, *_design(feeds, card.design, card.counts, card.steady)])
        first = last + 1
    return [Table(rows, ["batch", "worst ms"])]


def trials(feeds: Feeds, card: int, found: Sequence[StressTrial]) -> list[str | Table]:
    if not found:
        return ["Not replayed, as this card's frames are too many for what was left of the time or work limit."]
    header = ["run", "queues", "class", "p50 ms", "p99 ms", "missed", "dropped", "starved"]
    rows = [
        [t.scenario, t.policy, name, _ms(o.p50_ns), _ms(o.p99_ns), str(o.missed), str(o.dropped), str(len(o.starved))]
        for t in found
        for name, o in t.classes.items()
    ]
    starving = [
        f"Starved under {t.scenario} with {t.policy}: {listing(t.overall.starved, most=6)}."
        for t in found
        if t.overall.starved
    ]
    has_own = any(stage.jitter is not None for stage in feeds.stages)
    jitter = "its stage's" if has_own else f"{feeds.stress.jitter:.0%}"
    return [
        Table([header, *rows], header[3:]),
        f"Card {card}, simulated for {counted(found[0].overall.frames, 'frame')} with {jitter} jitter "
        f"on each duration. In overload the cameras speed up from {found[0].load:.0%} to {found[-1].load:.0%} of the "
        f"busiest pool. Ageing is priority in which a wait of {show_us(feeds.ageing_ns)} is worth one level.",
        *(starving or ["No feed starves."]),
    ]


def failure(feeds: Feeds, spread: CardAssignment) -> str | None:
    if spread.holds:
        return None
    given, number = counted(sum(feeds.given), "feed"), len(spread.cards)
    if spread.hopeless:
        return f"{spread.hopeless}; shorten the stages, lower its rate, or lengthen its deadline"
    if number < spread.least_cards:
        return f"{counted(number, 'card')} cannot hold {given} within the deadlines; give {spread.least_cards} or more"
    return (
        f"no way was found to hold {given} on {counted(number, 'card')} within the deadlines; "
        "give more cards or longer deadlines, or raise the time or work limit"
    )


def verdict(feeds: Feeds, serial: CardCapacity, planned: CardCapacity, spread: CardAssignment) -> str:
    most = f"a card holds {'' if planned.is_proved else 'at least '}{counted(planned.feeds, 'feed')}"
    threads = f"{'' if serial.is_proved else 'at least '}{serial.feeds:,} with a thread for each"
    number = len(spread.cards)
    fewest = ", the fewest possible" if number == spread.least_cards else ""
    given = f"use {counted(number, 'card')}{fewest}"
    if not spread.holds:
        given = f"no plan on {counted(number, 'card')} was found to keep the deadlines"
    return f"Verdict: {most}, simulated, and {threads}. For {counted(sum(feeds.given), 'feed')}, {given}."


def recommendation(found: Recommendation) -> str:
    if not found.design:
        return "No number of feeds was shown to keep the deadlines under jitter."
    return (
        f"Recommended: {counted(found.feeds, 'feed')} a card, in batches of {found.design.batch}, at which jitter "
        f"makes at most {MAX_LOST:.0%} of the frames late or dropped."
    )


def _one_more(found: CardCapacity) -> str:
    more = counted(found.feeds + 1, "feed")
    if not found.is_proved:
        bound = "" if found.bound is None else f" More than {found.bound} do not."
        return f"whether {more} would fit is unknown: no replay showed it, and no bound rules it out.{bound}"
    if len(found.designs) == 1 or not found.is_complete:
        return f"{more} cannot fit, as {next(iter(found.obstacles))}."
    reasons = "; ".join(f"in {number}, {reason}" for reason, number in found.obstacles.items())
    return f"{more} cannot fit with any batch size and merge. Of {counted(len(found.designs), 'design')}: {reasons}."


def _design(feeds: Feeds, design: Design, counts: Counts, steady: SteadyRun | None) -> list[str]:
    pool, load = max(loads(feeds, design, counts).items(), key=lambda pair: pair[1])
    merged = ", ".join(node.name for node in design.nodes if len(node.stages) > 1) or "none"
    worst = _ms(max(steady.worst_ns)) if steady else "not held"
    return ["threads" if design.serial else str(design.batch), merged, worst, f"{pool} {load:.0%}"]


def _ms(nanoseconds: int) -> str:
    return f"{nanoseconds / 10**6:.2f}"
