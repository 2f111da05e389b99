"""Sets the estimate that `solve` would use beside each kernel of a profile, and sums up the errors."""

import contextlib
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from streamplan.costs.roofline import estimate
from streamplan.models.costs import Work
from streamplan.models.hardware import Hardware
from streamplan.profiles.device.work import MeasuredKernel


class KernelEstimate(NamedTuple):
    name: str
    type: str
    measured_ns: int
    estimated_ns: int | None
    """None if the profile does not say enough to price it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Accuracy:
    """How some kernels' estimates compare with their measurements. The last three are None if none is priced."""

    kernels: int
    measured_ns: int
    priced_share: float
    """The share of the measured time that has an estimate."""
    median_error: float | None
    """The median of |estimated / measured - 1|."""
    bias: float | None
    """The median of estimated / measured."""
    total_ratio: float | None
    """The sum of the estimates over the measured time of the same kernels."""


@dataclass(frozen=True, slots=True, kw_only=True)
class EstimateSummary:
    overall: Accuracy
    compute: Accuracy
    """Without the collectives, whose measured time includes waiting for other ranks."""
    by_type: Mapping[str, Accuracy]
    """The type with the most measured time comes first."""


def estimate_kernels(
    kernels: Sequence[MeasuredKernel], hardware: Hardware
) -> tuple[list[KernelEstimate], EstimateSummary]:
    @cache
    def estimated_ns(work: Work | None) -> int | None:
        with contextlib.suppress(OverflowError):
            return estimate(work, hardware).duration_ns if work else None
        return None

    rows = [KernelEstimate(one.name, one.type, one.duration_ns, estimated_ns(one.work)) for one in kernels]
    of_type: dict[str, list[KernelEstimate]] = defaultdict(list)
    for row in rows:
        of_type[row.type].append(row)
    by_type = {name: _accuracy(own) for name, own in of_type.items()}
    return rows, EstimateSummary(
        overall=_accuracy(rows),
        compute=_accuracy([row for row, kernel in zip(rows, kernels, strict=True) if not kernel.is_collective]),
        by_type=dict(sorted(by_type.items(), key=lambda entry: (-entry[1].measured_ns, entry[0]))),
    )


def _accuracy(rows: Sequence[KernelEstimate]) -> Accuracy:
    pairs = [(row.estimated_ns, row.measured_ns) for row in rows if row.estimated_ns is not None and row.measured_ns]
    ratios = [estimated_ns / measured_ns for estimated_ns, measured_ns in pairs]
    measured_ns, priced_ns = sum(row.measured_ns for row in rows), sum(ns for _, ns in pairs)
    return Accuracy(
        kernels=len(rows),
        measured_ns=measured_ns,
        priced_share=priced_ns / (measured_ns or 1),
        median_error=statistics.median(abs(ratio - 1) for ratio in ratios) if pairs else None,
        bias=statistics.median(ratios) if pairs else None,
        total_ratio=sum(ns for ns, _ in pairs) / priced_ns if pairs else None,
    )
