"""The result for some video feeds, with its unrolled plan and its JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from streamplan.models.errors import InputError
from streamplan.models.feeds import Counts, Feeds
from streamplan.models.graph import Graph
from streamplan.models.plan import Plan
from streamplan.models.values import to_us
from streamplan.pipelines.answer import MAX_WRITTEN_OPS, scored
from streamplan.pipelines.feeds import text
from streamplan.pipelines.feeds.bounds import loads
from streamplan.pipelines.feeds.capacity import CardCapacity
from streamplan.pipelines.feeds.cards import CardAssignment
from streamplan.pipelines.feeds.designs import Design
from streamplan.pipelines.feeds.room import Recommendation
from streamplan.pipelines.feeds.steady import MAX_OPS, SteadyRun
from streamplan.pipelines.feeds.stress import FrameStatistics, StressTrial
from streamplan.pipelines.feeds.unrolling import UnrolledFeeds, ops_in_round
from streamplan.reporting.sections import Section

WRITTEN_ROUNDS = 3


@dataclass(frozen=True, slots=True)
class FeedsAnswer:
    feeds: Feeds
    serial: CardCapacity
    planned: CardCapacity
    spread: CardAssignment
    stressed_card: int
    trials: tuple[StressTrial, ...]
    recommended: Recommendation

    @property
    def failure(self) -> str | None:
        return text.failure(self.feeds, self.spread)

    def unrolled(self, rounds: int | None = None) -> tuple[Graph, Plan]:
        """Unroll the first rounds of every card, first-come and with no jitter."""
        feeds, cards = self.feeds, self.spread.cards
        each = sum(ops_in_round(feeds, card.design, card.counts) for card in cards)
        if each > 2 * MAX_OPS:
            raise InputError(f"one round of these feeds is about {each:,} ops; write fewer, with --dim feeds=N")
        rounds = rounds or max(1, min(WRITTEN_ROUNDS, MAX_WRITTEN_OPS // each))
        runs = [UnrolledFeeds(feeds, c.design, c.counts, rounds, card=at) for at, c in enumerate(cards)]
        ops, edges = tuple(op for run in runs for op in run.ops), tuple(edge for run in runs for edge in run.edges)
        plan = Plan(tuple(s for run in runs for s in run.streams), tuple(e for run in runs for e in run.events))
        graph = Graph(ops, edges, feeds.name, feeds.card)
        return graph, scored(graph, plan, None, "queue")

    def sections(self) -> Sequence[Section]:
        verdict = text.verdict(self.feeds, self.serial, self.planned, self.spread)
        advice = text.recommendation(self.recommended)
        return [
            Section("The most feeds on a card", text.capacities(self.feeds, self.serial, self.planned)),
            Section("Jitter and overload", text.trials(self.feeds, self.stressed_card, self.trials)),
            Section("The given feeds", [*text.cards(self.feeds, self.spread), f"{verdict} {advice}"]),
        ]

    def to_json(self) -> dict[str, Any]:
        trials = [
            {"scenario": trial.scenario, "policy": trial.policy, "load": trial.load}
            | _statistics(trial.overall)
            | {"classes": {name: _statistics(outcome) for name, outcome in trial.classes.items()}}
            for trial in self.trials
        ]
        return {
            "kind": "feeds",
            "arrivals": self.feeds.arrivals,
            "serial": self._capacity(self.serial),
            "planned": self._capacity(self.planned),
            "recommended_feeds": self.recommended.feeds,
            "feeds": sum(self.feeds.given),
            "meets_deadline": self.spread.holds,
            "least_cards": self.spread.least_cards,
            "cards": [self._card(card.design, card.counts, card.steady) for card in self.spread.cards],
            "stress": {"card": self.stressed_card, "ageing_us": to_us(self.feeds.ageing_ns), "trials": trials},
        }

    def _capacity(self, found: CardCapacity) -> dict[str, Any]:
        return {
            "most_feeds": found.feeds,
            "upper_bound": found.bound,
            "one_more": "does not fit" if found.is_proved else "unknown",
            "obstacles": dict(found.obstacles),
            "card": found.held and self._card(found.held.design, found.held.counts, found.held),
        }

    def _card(self, design: Design, counts: Counts, steady: SteadyRun | None) -> dict[str, Any]:
        names = {kind: one.name for kind, one in enumerate(self.feeds.classes) if counts[kind]}
        return {
            "feeds": {name: counts[kind] for kind, name in names.items()},
            "batch": design.batch,
            "nodes": [list(node.stages) for node in design.nodes],
            "thread_per_feed": design.serial,
            "loads": loads(self.feeds, design, counts),
            "holds": steady is not None,
            "worst_latency_us": steady and {name: to_us(steady.worst_ns[kind]) for kind, name in names.items()},
        }


def _statistics(outcome: FrameStatistics) -> dict[str, Any]:
    return {
        "frames": outcome.frames,
        "p50_us": to_us(outcome.p50_ns),
        "p99_us": to_us(outcome.p99_ns),
        "missed": outcome.missed,
        "dropped": outcome.dropped,
        "starved": list(outcome.starved),
    }
