"""Finds the best number of chunks, simulating the counts in the order of their bounds."""

import warnings
from typing import Any

from streamplan.formats.documents import reading
from streamplan.heuristics.budget import Budget
from streamplan.models.errors import InputError, StreamplanWarning
from streamplan.models.values import counted
from streamplan.pipelines.answer import Question
from streamplan.pipelines.experts.answer import ExpertsAnswer
from streamplan.pipelines.experts.chunking import Chunking
from streamplan.pipelines.experts.file import read_layer
from streamplan.pipelines.experts.layer import Layer

WORK_PER_OP, WORK_PER_DURATION = 0.05, 0.001


def answer(document: Any, where: str, question: Question) -> ExpertsAnswer:
    if question.limits.seed:
        warnings.warn("nothing in a sweep of chunks is random, so --seed changes nothing", StreamplanWarning, 2)
    with reading(where):
        layer, counts = read_layer(document, where, question.dims, question.hardware)
        budget, ranked = question.budget(), _by_bound(layer, counts)
        balanced, moved = _best(layer.balanced(), counts, budget), _best(layer.placed_again(), counts, budget)
        tried: list[Chunking] = []
        for _, chunks in ranked:
            if tried and budget.exhausted:
                break
            question.progress(len(tried) / len(ranked), counted(chunks, "chunk"))
            tried.append(_simulated(layer, chunks, budget))
        rows, unfit = [row for row in tried if row.fits], sorted(row.chunks for row in tried if not row.fits)
        if not rows and 1 not in counts:
            raise InputError(f"{unfit[0]} chunks need more streams or events than the hardware has; give fewer")
        bound_ns = min(
            [*(row.bound_ns for row in rows), *(quick_bound_ns for quick_bound_ns, _ in ranked[len(tried) :])]
        )
        if all(row.chunks > 1 for row in rows):
            rows.append(_simulated(layer, 1, budget))
        best = min((row for row in rows if row.chunks in counts), key=_merit)
    rows.sort(key=lambda row: row.chunks)
    better = moved if moved.makespan_ns < best.makespan_ns else None
    return ExpertsAnswer(rows, counts, best, bound_ns, balanced, better, unfit=unfit)


def _by_bound(layer: Layer, counts: range) -> list[tuple[int, int]]:
    return sorted((layer.quick_bound_ns(chunks), chunks) for chunks in counts)


def _best(layer: Layer, counts: range, budget: Budget) -> Chunking:
    """Find the best count, simulating only those whose bound leaves them a chance."""
    best = None
    for at, (quick_bound_ns, chunks) in enumerate(_by_bound(layer, counts)):
        if (best and quick_bound_ns >= best.makespan_ns) or (at and budget.used > 0.5):
            break
        if (row := _simulated(layer, chunks, budget)).fits:
            best = min(best or row, row, key=_merit)
    return best or _simulated(layer, 1, budget)


def _simulated(layer: Layer, chunks: int, budget: Budget) -> Chunking:
    row = Chunking(layer, chunks)
    if row.fits:
        _ = row.planned
    budget.spend(row.ops * WORK_PER_OP + layer.ranks * chunks * WORK_PER_DURATION)
    return row


def _merit(row: Chunking) -> tuple[int, int]:
    return row.makespan_ns, row.chunks
