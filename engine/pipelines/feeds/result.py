"""The answer for some feeds, and its JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from streamplan.models.errors import InputError
from streamplan.models.feeds import Counts, Feeds
from streamplan.models.graph import Graph
from streamplan.models.plan import Plan
from streamplan.models.values import to_us
from streamplan.pipelines.answer import scored
from streamplan.pipelines.feeds import words
from streamplan.pipelines.feeds.bounds import loads
from streamplan.pipelines.feeds.capacity import Capacity
from streamplan.pipelines.feeds.designs import Design
from streamplan.pipelines.feeds.spread import Spread
from streamplan.pipelines.feeds.steady import MAX_OPS, Steady
from streamplan.pipelines.feeds.stress import Outcome, Trial, ageing_ns
from streamplan.pipelines.feeds.unrolling import Unrolling, ops_in_round
from streamplan.reporting.sections import Section

WRITTEN_ROUNDS, MAX_WRITTEN_OPS = 3, 20_000


@dataclass(frozen=True, slots=True)
class FeedsAnswer:
    feeds: Feeds
    serial: Capacity
    planned: Capacity
    spread: Spread
    stressed_card: int
    trials: tuple[Trial, ...]

    @property
    def failure(self) -> str | None:
        return words.failure(self.feeds, self.spread)

    def unrolled(self, rounds: int | None = None) -> tuple[Graph, Plan]:
        """The first rounds of every card, first-come and with no jitter."""
        feeds, cards = self.feeds, self.spread.cards
        each = sum(ops_in_round(feeds, card.design, card.counts) for card in cards)
        if each > 2 * MAX_OPS:
            raise InputError(f"one round of these feeds is about {each:,} ops; write fewer, with --dim feeds=N")
        rounds = rounds or max(1, min(WRITTEN_ROUNDS, MAX_WRITTEN_OPS // each))
        runs = [Unrolling(feeds, c.design, c.counts, rounds, feeds.round_ns, card=at) for at, c in enumerate(cards)]
        ops, edges = tuple(op for run in runs for op in run.ops), tuple(edge for run in runs for edge in run.edges)
        plan = Plan(tuple(s for run in runs for s in run.streams), tuple(e for run in runs for e in run.events))
        graph = Graph(ops, edges, feeds.name, feeds.card)
        return graph, scored(graph, plan, "pipeline", None, "queue")

    def sections(self) -> Sequence[Section]:
        verdict = words.verdict(self.feeds, self.serial, self.planned, self.spread)
        return [
            Section("The most feeds on a card", words.capacities(self.feeds, self.serial, self.planned)),
            Section("Jitter and overload", words.trials(self.feeds, self.stressed_card, self.trials)),
            Section("The given feeds", [*words.cards(self.feeds, self.spread), verdict]),
        ]

    def to_json(self) -> dict[str, Any]:
        trials = [
            {"scenario": trial.scenario, "policy": trial.policy, "load": trial.load}
            | _outcome(trial.overall)
            | {"classes": {name: _outcome(outcome) for name, outcome in trial.classes.items()}}
            for trial in self.trials
        ]
        return {
            "kind": "feeds",
            "arrivals": self.feeds.arrivals,
            "serial": self._capacity(self.serial),
            "planned": self._capacity(self.planned),
            "feeds": sum(self.feeds.given),
            "meets_deadline": self.spread.holds,
            "least_cards": self.spread.least_cards,
            "cards": [self._card(card.design, card.counts, card.steady) for card in self.spread.cards],
            "stress": {"card": self.stressed_card, "ageing_us": to_us(ageing_ns(self.feeds)), "trials": trials},
        }

    def _capacity(self, found: Capacity) -> dict[str, Any]:
        return {
            "most_feeds": found.feeds,
            "upper_bound": found.bound,
            "one_more": "does not fit" if found.is_proved else "unknown",
            "obstacles": dict(found.obstacles),
            "card": found.held and self._card(found.held.design, found.held.counts, found.held),
        }

    def _card(self, design: Design, counts: Counts, steady: Steady | None) -> dict[str, Any]:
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


def _outcome(outcome: Outcome) -> dict[str, Any]:
    return {
        "frames": outcome.frames,
        "p50_us": to_us(outcome.p50_ns),
        "p99_us": to_us(outcome.p99_ns),
        "missed": outcome.missed,
        "dropped": outcome.dropped,
        "starved": list(outcome.starved),
    }
