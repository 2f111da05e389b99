"""Keeps users' stream labels in the baselines' plans. Label n is stream n."""

from collections.abc import Iterable

from streamplan.heuristics.structure.problem import NO_LABEL, Problem


def open_streams(problem: Problem, cap: int) -> range:
    """The streams for unlabelled ops: those that the labels leave, or the labels' own if they leave none."""
    return range(problem.label_count, cap) or range(problem.label_count)


def with_labels(problem: Problem, stream: Iterable[int]) -> list[int]:
    return [chosen if label == NO_LABEL else label for chosen, label in zip(stream, problem.labels, strict=True)]
