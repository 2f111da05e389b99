"""Fits named constants to measured times, with a prior that ties each family's constants to those of its relatives."""

from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
_SMALL_ERROR = 0.04
"""A log error counts by its square below this and by its size above, so that outliers do not steer the fit."""
_STEP = 1e-4
_MAX_ROUNDS = 60


class Constant(NamedTuple):
    """A positive constant, and the standard deviations by which its logarithm is expected to move in a fit."""

    name: str
    least: float
    most: float
    shared: float
    """For all the families of one kind together."""
    own: float
    """For one family alone."""


class Observations(NamedTuple):
    """One entry for each measured kernel."""

    terms: Any
    """A named tuple of arrays, for the formula."""
    family: NDArray[np.intp]
    measured_ns: Array
    weight: Array


def fit_constants(
    formula: Callable[[Any, Any], Any],
    constants: Sequence[Constant],
    start: Mapping[str, Any],
    kinds: Sequence[str],
    seen: Observations,
) -> dict[str, dict[str, float]]:
    """Minimise the robust log error plus the prior's penalty, by Levenberg-Marquardt steps from `start`.

    `start` has each family's constants, and `kinds` its kind. One that is named as its kind is the default.
    """
    names = [constant.name for constant in constants]
    low, high = np.log([one.least for one in constants]), np.log([one.most for one in constants])
    given = np.array([[getattr(rates, name) for name in names] for rates in start.values()], dtype=float)
    origin = np.log(np.maximum(given, np.exp(low)))
    low, high = np.minimum(low, origin), np.maximum(high, origin)
    prior = _precision(constants, list(start), kinds)

    def errors(logs: Array) -> Array:
        rates = SimpleNamespace(**dict(zip(names, np.exp(logs)[seen.family].T, strict=True)))
        ratios: Array = np.maximum(formula(seen.terms, rates), 1) / seen.measured_ns
        return np.log(ratios)

    def loss(logs: Array) -> float:
        moved = (logs - origin).ravel()
        return float(seen.weight @ np.hypot(errors(logs), _SMALL_ERROR) + moved @ prior @ moved / 2)

    logs, damping, best = origin, 1.0, loss(origin)
    for _ in range(_MAX_ROUNDS):
        curvature, slope = _normal_equations(errors, logs, seen)
        curvature, slope = curvature + prior, slope + prior @ (logs - origin).ravel()
        free = ~np.where(slope > 0, (logs <= low).ravel(), (logs >= high).ravel())
        step = np.zeros(logs.size)
        step[free] = np.linalg.solve(curvature[np.ix_(free, free)] + damping * np.eye(free.sum()), slope[free])
        tried = np.clip(logs - step.reshape(logs.shape), low, high)
        gain = best - loss(tried)
        if gain > 0:
            logs, best = tried, best - gain
        if 0 <= gain < 1e-5 * best:
            break
        damping *= 1 / 3 if gain > 0 else 6
    return {
        family: dict(zip(names, np.exp(row).tolist(), strict=True)) for family, row in zip(start, logs, strict=True)
    }


def _precision(constants: Sequence[Constant], families: Sequence[str], kinds: Sequence[str]) -> Array:
    """Invert the prior's covariance. Families of one kind move together, and kinds half as much with each other."""
    size, count = len(families), len(constants)
    related = np.where(np.equal.outer(kinds, kinds), 1, 0.5)
    alone = np.diag([1e-3 if family == kind else 1 for family, kind in zip(families, kinds, strict=True)])
    precision = np.zeros((size * count, size * count))
    for at, constant in enumerate(constants):
        precision[at::count, at::count] = np.linalg.inv(constant.shared**2 * related + constant.own**2 * alone)
    return precision


def _normal_equations(errors: Callable[[Array], Array], logs: Array, seen: Observations) -> tuple[Array, Array]:
    """Return the curvature and the slope of the loss. A kernel's error depends on its own family's constants alone."""
    now, count = errors(logs), logs.shape[1]
    slopes = np.stack([(errors(logs + _STEP * unit) - now) / _STEP for unit in np.eye(count)], axis=1)
    weighted = slopes * (seen.weight / np.hypot(now, _SMALL_ERROR))[:, None]
    curvature, slope = np.zeros((logs.size, logs.size)), np.zeros(logs.size)
    for family in np.unique(seen.family):
        rows, block = seen.family == family, slice(family * count, (family + 1) * count)
        curvature[block, block], slope[block] = weighted[rows].T @ slopes[rows], weighted[rows].T @ now[rows]
    return curvature, slope
