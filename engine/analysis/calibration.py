"""Judges a fit of a chip's constants on kernels that it left out, and keeps it only if it is better."""

import math
import random
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from streamplan.costs.calibration import Sample, error_of, estimates_ns, fit
from streamplan.models.costs import EstimateError, Roofline
from streamplan.models.hardware import Hardware

FOLDS = 5
"""The shapes are dealt into this many parts, and each part is estimated by a fit to the others."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """The error on some distinct shapes with the starting constants, and with those of fits that left each out."""

    shapes: int
    measured_ns: int
    error_before: float
    """The median of |estimated / measured - 1|."""
    error_after: float
    total_before: float
    """The estimated total over the measured one."""
    total_after: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Calibration:
    """What `calibrate` found."""

    hardware: Hardware
    """With the fitted constants, or the starting hardware itself if the fit was no better."""
    started_from: str
    improved: bool
    priced_share: float
    """The share of the profiles' time, without collectives, whose kernels can be priced."""
    overall: Change
    by_family: Mapping[str, Change]
    """The family with the most measured time comes first."""


def cross_validate(samples: Sequence[Sample], start: Roofline) -> tuple[Roofline, list[int], list[int]]:
    """Return the best constants, and each sample's estimate before and after. Collectives are judged apart."""
    before = estimates_ns(samples, start)
    best, after = start, list(before)
    for sends in (False, True):
        places = [at for at, one in enumerate(samples) if (one.work.kind == "communication") == sends]
        if len(places) < FOLDS:
            continue
        part = [samples[at] for at in places]
        tried = _left_out_estimates(part, start)
        if _is_better(part, tried, [before[at] for at in places]):
            best = fit(part, best)
            for at, ns in zip(places, tried, strict=True):
                after[at] = ns
    if best is not start:
        best = replace(best, error=_error(error_of(samples, after), start.error))
    return best, before, after


def changes(samples: Sequence[Sample], before: Sequence[int], after: Sequence[int]) -> tuple[Change, dict[str, Change]]:
    """Sum up the errors of all the samples, and of each family's."""
    rows = list(zip(samples, before, after, strict=True))
    of_family: dict[str, list[tuple[Sample, int, int]]] = defaultdict(list)
    for row in rows:
        of_family[row[0].work.family or row[0].work.kind].append(row)
    by_family = {family: _change(own) for family, own in of_family.items()}
    return _change(rows), dict(sorted(by_family.items(), key=lambda entry: (-entry[1].measured_ns, entry[0])))


def _left_out_estimates(samples: Sequence[Sample], start: Roofline) -> list[int]:
    order = random.Random(0).sample(range(len(samples)), len(samples))
    order.sort(key=lambda at: samples[at].work.family or "")  # Each part gets its share of each family.
    found: dict[int, int] = {}
    for fold in range(FOLDS):
        fitted = fit([samples[at] for place, at in enumerate(order) if place % FOLDS != fold], start)
        left_out = order[fold::FOLDS]
        found.update(zip(left_out, estimates_ns([samples[at] for at in left_out], fitted), strict=True))
    return [found[at] for at in range(len(samples))]


def _is_better(samples: Sequence[Sample], new: Sequence[int], old: Sequence[int]) -> bool:
    """Whether the median error is lower, and the mean log error too, which a few large misses would raise."""

    def mean(estimated_ns: Sequence[int]) -> float:
        return statistics.fmean(
            abs(math.log(max(1, ns) / one.measured_ns)) for one, ns in zip(samples, estimated_ns, strict=True)
        )

    change = _change(list(zip(samples, old, new, strict=True)))
    return change.error_after < change.error_before and mean(new) < mean(old)


def _error(found: EstimateError, known: EstimateError | None) -> EstimateError:
    """Other shapes of the same models cannot show how far a whole new model errs, so those spreads never shrink."""
    if known is None:
        return found
    return replace(
        known, kernel=found.kernel, family=max(found.family, known.family), model=max(found.model, known.model)
    )


def _change(rows: Sequence[tuple[Sample, int, int]]) -> Change:
    measured_ns = sum(one.calls * one.measured_ns for one, _, _ in rows)
    return Change(
        shapes=len(rows),
        measured_ns=round(measured_ns),
        error_before=statistics.median(abs(ns / one.measured_ns - 1) for one, ns, _ in rows),
        error_after=statistics.median(abs(ns / one.measured_ns - 1) for one, _, ns in rows),
        total_before=sum(one.calls * ns for one, ns, _ in rows) / measured_ns,
        total_after=sum(one.calls * ns for one, _, ns in rows) / measured_ns,
    )
