"""Fits a chip's constants to measured kernels. The presets and `calibrate` both use it."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from streamplan.costs import collective_time, kernel_time
from streamplan.costs.kernel_time import cores_by_size, row_of, terms_of
from streamplan.costs.least_squares import Constant, Observations, fit_constants
from streamplan.costs.ops.families import FAMILIES, UNKNOWN
from streamplan.costs.roofline import estimate, pool_of, rates_of, sending_ns
from streamplan.models.costs import CollectiveRates, EstimateError, FamilyRates, Roofline, Work
from streamplan.models.hardware import Hardware

MAX_WORK = 10**15
"""In FLOPs or bytes, for one kernel."""
KERNEL_CONSTANTS = (
    Constant("fixed", 1e-3, 1e3, shared=0.7, own=0.6),
    Constant("compute", 1e-3, 1e3, shared=0.7, own=0.8),
    Constant("memory", 1e-3, 1e3, shared=0.7, own=0.6),
    Constant("cached", 0.01, 1, shared=0.4, own=0.8),
    Constant("room", 0.1, 1.5, shared=0.2, own=0.6),
    Constant("unaligned", 1, 20, shared=0.1, own=0.8),
    Constant("tiling", 0.05, 1.2, shared=0.3, own=0.5),
    Constant("sharpness", 1, 6, shared=0.2, own=0.3),
    Constant("spread_ns", 10, 1e7, shared=1.0, own=0.4),
    Constant("depth_ns", 10, 1e7, shared=0.7, own=1.2),
    Constant("tile_ns", 1, 1e6, shared=1.0, own=1.7),
)
COLLECTIVE_CONSTANTS = (
    Constant("fixed", 1e-2, 1e3, shared=0.7, own=0.3),
    Constant("link", 1e-3, 1e3, shared=0.5, own=0.2),
    Constant("sharpness", 0.5, 2, shared=0.2, own=0.1),
    Constant("step", 1e-2, 1e3, shared=0.7, own=0.5),
    Constant("passes", 0.05, 50, shared=0.7, own=0.7),
)
_UNFITTED = {
    "matrix": FamilyRates(cached=0.3, tiling=0.7, spread_ns=500, depth_ns=3000, tile_ns=300, core_elements=4096),
    "vector": FamilyRates(cached=0.6, spread_ns=500, depth_ns=2000, tile_ns=20),
}
_UNUSUAL: dict[str, dict[str, Any]] = {
    "aicpu": {"fixed": 20, "memory": 0.02, "compute": 0.02},
    "conv": {"core_elements": 2048},
}
"""Where the fit of a row starts, if it is known to be unlike its kind."""
_UNFITTED_COLLECTIVE = CollectiveRates(sharpness=0.8, passes=1)
_EVIDENCE = 6.0
"""The weight of one shape against the prior."""
_ALIKE = 0.3
"""Shapes of one family and recording err alike, so n of them weigh as n ** (1 - this). A lone one weighs a third."""
_NORMAL_MEAN, _NORMAL_MEDIAN = 0.798, 0.674
"""Of the size of a standard normal variable."""
_Rates = TypeVar("_Rates", FamilyRates, CollectiveRates)


class Sample(NamedTuple):
    """One distinct kernel of one recording."""

    work: Work
    measured_ns: float
    hardware: Hardware
    """What it ran on. Chips that share their constants differ in their peak rates and pools."""
    recording: str
    calls: int = 1
    blocks: int | None = None


def distinct(kernels: Iterable[tuple[Work, int, int | None]], hardware: Hardware, recording: str) -> list[Sample]:
    """Merge the (work, ns, blocks) that have the same work, by their medians.

    A collective gets its quickest run, which waited least for other ranks. What takes no time, or has absurd work, is
    left out.
    """
    calls: dict[Work, list[tuple[int, int | None]]] = defaultdict(list)
    for work, duration_ns, blocks in kernels:
        if duration_ns > 0 and work.kind != "none" and max(work.flops, work.moved_bytes) <= MAX_WORK:
            calls[replace(work, cores=None) if work.cores and not work.pool else work].append((duration_ns, blocks))
    samples = []
    for work, own in calls.items():
        times, counts = [ns for ns, _ in own], [blocks for _, blocks in own if blocks]
        typical_ns = min(times) if work.kind == "communication" else statistics.median(times)
        blocks = statistics.median_low(counts) if counts else None
        samples.append(Sample(work, typical_ns, hardware, recording, len(own), blocks))
    return samples


def fit(samples: Sequence[Sample], start: Roofline) -> Roofline:
    """Return `start` with its constants fitted. A family with few samples stays near where it and its kind were."""
    sends = [one for one in samples if one.work.kind == "communication"]
    kernels = [_without_sending(one, start) for one in samples if one.work.kind != "communication"]
    kernels = [one for one in kernels if one.work.family != UNKNOWN]  # One such op says nothing of the next.
    return replace(
        start,
        families=_fit_kernels(kernels, start) if kernels else start.families,
        collectives=_fit_collectives(sends, start) if sends else start.collectives,
    )


def estimates_ns(samples: Sequence[Sample], fitted: Roofline) -> list[int]:
    """Estimate each sample on its own chip, with the constants of `fitted`."""
    chips = {id(one.hardware): one.hardware for one in samples}
    chips = {key: with_constants(chip, fitted) for key, chip in chips.items()}
    return [estimate(one.work, chips[id(one.hardware)]).duration_ns for one in samples]


def with_constants(hardware: Hardware, fitted: Roofline) -> Hardware:
    rates = replace(rates_of(hardware), families=fitted.families, collectives=fitted.collectives, error=fitted.error)
    return replace(hardware, roofline=rates)


def error_of(samples: Sequence[Sample], estimated_ns: Sequence[int]) -> EstimateError:
    """Measure the spread of the log error: of a kernel by its median, and of totals by its mean, weighted by time."""
    pairs = list(zip(samples, estimated_ns, strict=True))

    def spread(by_family: bool) -> float:
        measured, estimated, whole = Counter[Any](), Counter[Any](), Counter[str]()
        for one, ns in pairs:
            key = one.recording, by_family and one.work.family
            measured[key] += round(one.calls * one.measured_ns)
            estimated[key] += one.calls * max(1, ns)
            whole[one.recording] += round(one.calls * one.measured_ns)
        errors = (abs(math.log(estimated[key] / ns)) * ns / whole[key[0]] for key, ns in measured.items())
        return sum(errors) / len(whole) / _NORMAL_MEAN

    kernel = statistics.median(abs(math.log(max(1, ns) / one.measured_ns)) for one, ns in pairs) / _NORMAL_MEDIAN
    return EstimateError(*(round(min(10, value), 2) for value in (kernel, spread(True), spread(False))))


def _without_sending(sample: Sample, start: Roofline) -> Sample:
    """Take the time of a fused collective out of a kernel's, but leave a fifth."""
    if not sample.work.sent_bytes:
        return sample
    own_ns = sample.measured_ns - sending_ns(sample.work, with_constants(sample.hardware, start))
    return sample._replace(measured_ns=max(own_ns, sample.measured_ns / 5))


def _pool_size(sample: Sample) -> int:
    return max(1, sample.hardware.resources.get(pool_of(sample.work, sample.hardware), 0))


def _fit_kernels(samples: Sequence[Sample], start: Roofline) -> dict[str, FamilyRates]:
    """Fit the cores first, since a kernel's time depends on them."""
    of_row: dict[str, list[Sample]] = {}
    for one in samples:
        of_row.setdefault(row_of(one.work), []).append(one)
    kinds = {name: family.kind for name, family in FAMILIES.items()} | {"matrix": "matrix"}
    rows = {**_UNFITTED, **start.families}
    for row in dict.fromkeys([*rows, *sorted(of_row)]):
        own = [one for one in samples if one.work.kind == row] if row in _UNFITTED else of_row.get(row, [])
        rates = rows.get(row) or replace(rows[kinds.get(row, "vector")], **_UNUSUAL.get(row, {}))
        rows[row] = replace(rates, core_elements=_fit_cores(own, rates.core_elements))
    terms = [
        terms_of(work, rates_of(one.hardware), _pool_size(one), cores_by_size(work, rows[row_of(work)].core_elements))
        for one in samples
        for work in [one.work]
    ]
    seen = _observed(samples, terms, list(rows))
    found = fit_constants(
        kernel_time.duration_ns, KERNEL_CONSTANTS, rows, [kinds.get(row, "vector") for row in rows], seen
    )
    return {row: _rounded(rates, found[row]) for row, rates in rows.items()}


def _fit_collectives(samples: Sequence[Sample], start: Roofline) -> dict[str, CollectiveRates]:
    known = {"communication": _UNFITTED_COLLECTIVE, **start.collectives}
    rows = known | {row: known.get(row) or known["communication"] for one in samples if (row := row_of(one.work))}
    terms = [collective_time.terms_of(one.work, rates_of(one.hardware), one.hardware) for one in samples]
    seen = _observed(samples, terms, list(rows))
    found = fit_constants(collective_time.duration_ns, COLLECTIVE_CONSTANTS, rows, ["communication"] * len(rows), seen)
    return {row: _rounded(rates, found[row]) for row, rates in rows.items()}


def _observed(samples: Sequence[Sample], terms: Sequence[Any], rows: Sequence[str]) -> Observations:
    """Weigh each shape by its group's size, and add its share of its recording's time, for the sake of totals."""
    sizes = Counter((one.recording, row_of(one.work)) for one in samples)
    totals: dict[str, float] = defaultdict(float)
    shapes = Counter(one.recording for one in samples)
    for one in samples:
        totals[one.recording] += one.calls * one.measured_ns
    weights = []
    for one in samples:
        size, share = sizes[one.recording, row_of(one.work)], one.calls * one.measured_ns / totals[one.recording]
        weights.append(size ** (1 - _ALIKE) / (size + 2) + math.sqrt(shapes[one.recording]) * share * (one.calls > 1))
    return Observations(
        type(terms[0])(*np.array(terms, dtype=float).T),
        np.array([rows.index(row_of(one.work)) for one in samples]),
        np.array([one.measured_ns for one in samples], dtype=float),
        _EVIDENCE * np.array(weights),
    )


def _rounded(rates: _Rates, found: dict[str, float]) -> _Rates:
    values: dict[str, Any] = {name: float(f"{value:.3g}") for name, value in found.items()}
    return replace(rates, **values | {name: round(value) for name, value in values.items() if name.endswith("_ns")})


def _fit_cores(samples: Sequence[Sample], start: int) -> int:
    """Choose the power of two that best gives the block counts. Too few cores flatter overlap, so they count more."""
    known = [(one.work, size, min(size, one.blocks)) for one in samples if one.blocks and (size := _pool_size(one))]

    def loss(core_elements: int) -> float:
        errors = (math.log(min(size, cores_by_size(work, core_elements)) / real) for work, size, real in known)
        return sum(max(error, -1.5 * error) for error in errors) + abs(math.log(core_elements / start)) / 2

    return min((start, *(2**power for power in range(3, 19))), key=loss)
