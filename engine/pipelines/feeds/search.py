"""Answers for some feeds in phases: serial and best capacity, assignment to cards, stress trials, and room."""

from contextlib import AbstractContextManager
from typing import Any

from streamplan.catalog.presets import preset
from streamplan.formats.documents import reading
from streamplan.formats.feeds_json import feeds_from_json
from streamplan.heuristics.budget import Budget
from streamplan.models.feeds import Feeds
from streamplan.pipelines.answer import Question, phase
from streamplan.pipelines.feeds.answer import FeedsAnswer
from streamplan.pipelines.feeds.capacity import most_feeds
from streamplan.pipelines.feeds.cards import assign_cards
from streamplan.pipelines.feeds.designs import all_designs, serial_design
from streamplan.pipelines.feeds.room import recommend
from streamplan.pipelines.feeds.stress import stress_card


def answer(document: Any, where: str, question: Question) -> FeedsAnswer:
    feeds = feeds_from_json(document, where, question.dims, question.hardware, preset)
    with reading(where):
        return answer_for(feeds, question)


def answer_for(feeds: Feeds, question: Question) -> FeedsAnswer:
    budget = question.budget()

    def step(text: str, share: float) -> AbstractContextManager[Budget]:
        question.progress(budget.used, text)
        return phase(budget, budget.left * share)

    with step("a thread for each feed", 0.15) as portion:
        serial = most_feeds(feeds, [serial_design(feeds)], portion)
    with step("batches and merges", 0.55) as portion:
        planned = most_feeds(feeds, all_designs(feeds), portion, serial.held if feeds.batch in (None, 1) else None)
    with step("the spread over cards", 0.6) as portion:
        spread = assign_cards(feeds, planned, portion)
    busiest = max(range(len(spread.cards)), key=lambda at: spread.cards[at].load)
    with step("jitter and overload", 0.7) as portion:
        trials = stress_card(feeds, spread.cards[busiest], portion)
    with step("room for jitter", 1) as portion:
        recommended = recommend(feeds, planned, portion)
    return FeedsAnswer(feeds, serial, planned, spread, busiest, tuple(trials), recommended)
