"""`calibrate`, which fits the constants of the estimates to a chip's own profiles."""

import os
import statistics
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from streamplan.analysis.calibration import FOLDS, Calibration, changes, cross_validate
from streamplan.catalog.ascend import CHIPS
from streamplan.catalog.edits import with_measured_rates
from streamplan.catalog.fitting import with_roofline
from streamplan.catalog.presets import preset
from streamplan.costs.calibration import Sample, distinct, estimates_ns
from streamplan.costs.roofline import rates_of
from streamplan.loading.measured import chip_preset
from streamplan.loading.sources import FilePath, load_hardware
from streamplan.models.errors import InputError, listing, quote, warn
from streamplan.models.hardware import Hardware
from streamplan.models.values import counted
from streamplan.profiles.device.files import read_tasks
from streamplan.profiles.device.work import MeasuredKernel, measured_kernels


def calibrate(profiles: FilePath | Sequence[FilePath], hardware: Hardware | FilePath | None = None) -> Calibration:
    """Fit the estimates to profiles of one chip, starting from `hardware` or else from the chip's preset.

    The result's `hardware` has the new constants if they do better on kernels that the fit left out.
    """
    paths = [os.fspath(path) for path in ([profiles] if isinstance(profiles, str | os.PathLike) else profiles)]
    if not paths:
        raise InputError("there is no profile to calibrate from; give at least one")
    start = None if hardware is None else load_hardware(hardware)
    kernels, chip = _read(paths)
    start = start or chip_preset(chip) or _likeliest_preset(kernels, chip)
    priced = with_roofline(start)
    samples = _samples(kernels, priced)
    if len(samples) < FOLDS:
        raise InputError(
            f"the profiles have {counted(len(samples), 'distinct kernel')} with shapes, and a fit needs {FOLDS}; "
            "profile a larger model, with record_shapes=True in torch.profiler or at level 1 on Ascend"
        )
    rates, before, after = cross_validate(samples, rates_of(priced))
    overall, by_family = changes(samples, before, after)
    improved = rates != priced.roofline
    origin = f"{counted(len(samples), 'shape')} of {listing([Path(p).absolute().name for p in paths])}"
    computing = [one for one in kernels if not one.is_collective]
    computing_ns = max(1, sum(one.duration_ns for one in computing))
    return Calibration(
        hardware=with_measured_rates(priced, rates, origin) if improved else start,
        started_from=start.name,
        improved=improved,
        priced_share=sum(one.duration_ns for one in computing if one.work) / computing_ns,
        overall=overall,
        by_family=by_family,
    )


def _read(paths: Sequence[str]) -> tuple[list[MeasuredKernel], str | None]:
    kernels, taken_on = [], dict[str, str]()
    for path in paths:
        tasks = read_tasks(path)
        own = measured_kernels(path, tasks)
        if len(paths) > 1 and not any(one.work for one in own):
            warn(f"{path}: it has no shapes, so it adds nothing to the fit")
        kernels += own
        if tasks.chip:
            taken_on.setdefault(tasks.chip, path)
    if len({chip_preset(chip) or chip for chip in taken_on}) > 1:
        chips = " and ".join(f"{path} on {quote(chip)}" for chip, path in taken_on.items())
        raise InputError(f"the profiles were taken on different chips: {chips}; calibrate each chip by itself")
    return kernels, next(iter(taken_on), None)


def _is_usable(kernel: MeasuredKernel) -> bool:
    """Whether it has a work, and in a collective its ranks."""
    return kernel.work is not None and (kernel.work.kind != "communication" or bool(kernel.work.ranks))


def _samples(kernels: Sequence[MeasuredKernel], hardware: Hardware) -> list[Sample]:
    runs = ((one.work, one.duration_ns, one.blocks) for one in kernels if one.work and _is_usable(one))
    return distinct(runs, hardware, "profiles")


def _likeliest_preset(kernels: Sequence[MeasuredKernel], chip: str | None) -> Hardware:
    """Of the Ascend presets with as many cube cores as the longest products take, choose the one that errs least."""
    time_on = Counter[int]()
    for one in kernels:
        if one.work and one.work.kind == "matrix":
            time_on[one.blocks] += one.duration_ns
    cores = max(time_on, key=time_on.__getitem__, default=0)
    candidates = [] if chip else [preset(name) for name, known in CHIPS.items() if known.aic == cores]
    if not candidates or not (samples := _samples(kernels, candidates[0])):
        what = f"name the chip {quote(chip)}, which has no preset" if chip else "do not name their chip"
        raise InputError(f"the profiles {what}; give --hardware with the nearest one, as `streamplan hardware` lists")

    def error(hardware: Hardware) -> float:
        estimated = estimates_ns([one._replace(hardware=hardware) for one in samples], rates_of(hardware))
        return statistics.fmean(abs(ns / one.measured_ns - 1) for one, ns in zip(samples, estimated, strict=True))

    best = min(candidates, key=error)
    warn(f"the profiles name no chip; by its {cores} cube cores it is taken for {best.name}, or give --hardware")
    return best
