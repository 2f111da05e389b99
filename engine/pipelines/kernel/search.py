"""Finds a kernel's best tiling and buffer depths, and the single-buffered baseline to compare with."""

import importlib
from collections.abc import Iterator
from typing import Any

from streamplan.formats.documents import reading
from streamplan.heuristics.budget import Budget
from streamplan.models.errors import InputError
from streamplan.pipelines.answer import Question, phase
from streamplan.pipelines.kernel.answer import KernelAnswer
from streamplan.pipelines.kernel.file import kernel_from_json
from streamplan.pipelines.kernel.model import Depths, TiledKernel
from streamplan.pipelines.kernel.order import revisits_a_pipe
from streamplan.pipelines.kernel.run import KernelRun
from streamplan.pipelines.kernel.sweep import (
    SHOWN,
    BestTilings,
    best_run,
    can_simulate,
    sweep,
    tilings,
    with_depth,
    without_spare_slots,
)
from streamplan.pipelines.kernel.tiling import Misfit, Tiling


def answer(document: Any, where: str, question: Question) -> KernelAnswer:
    with reading(where):
        found = _answer_for(kernel_from_json(document, where, question.hardware, question.dims), question)
    found.unrolled(min(2, found.best.tiling.tiles))  # The checker passes it before anyone sees it.
    return found


def _answer_for(kernel: TiledKernel, question: Question) -> KernelAnswer:
    budget = question.budget()
    least, deepest = (tuple(ring.choices[end] for ring in kernel.rings) for end in (0, -1))
    fitting, refused, is_listed = _split_by_fit(kernel, least, budget)

    if revisits_a_pipe(kernel):
        with budget.paused():
            importlib.import_module("streamplan.solvers.cpsat.periodic.modulo")

    def swept(among: list[Tiling], depths: Depths, keep: int, share: float, doing: str) -> BestTilings:
        with phase(budget, budget.left * share) as portion:
            return sweep(among, depths, keep, portion, lambda: question.progress(budget.used, doing))

    main, ones = swept(fitting, deepest, SHOWN, 0.5, "sweeping tiles and depths"), (1,) * len(least)
    only_single = [tiling for tiling, _ in refused if least != ones and not tiling.misfit(ones)]
    single = swept(fitting + only_single, ones, 1, 0.6, "sweeping single buffers")
    runs = list(main.runs)
    if least == ones and single.runs[0].makespan_ns < runs[0].makespan_ns:
        runs = [single.runs[0], *(run for run in runs if run.tiling is not single.runs[0].tiling)][:SHOWN]
    runs = sorted((without_spare_slots(run, budget) for run in runs), key=lambda run: run.makespan_ns)
    variants = _other_depths(runs[0], budget)
    for run in (tried := [run for run in variants.values() if isinstance(run, KernelRun)]):
        is_allowed = all(depth in ring.choices for depth, ring in zip(run.depths, kernel.rings, strict=True))
        if is_allowed and run.makespan_ns < runs[0].makespan_ns:
            runs[0] = run
    return KernelAnswer(
        kernel,
        runs,
        min([*single.runs, *(run for run in tried if run.depths == ones)], key=lambda run: run.makespan_ns),
        variants,
        refused,
        len(fitting) + len(refused),
        main.simulated + single.simulated,
        main.bound_ns if is_listed else 0,
        is_listed and main.is_complete and single.is_complete and can_simulate(budget, runs[0].tiling),
    )


def _split_by_fit(
    kernel: TiledKernel, least: Depths, budget: Budget
) -> tuple[list[Tiling], list[tuple[Tiling, Misfit]], bool]:
    """List the tilings that fit and those that do not, and say whether there was time for all."""
    fitting, refused = list[Tiling](), list[tuple[Tiling, Misfit]]()
    for tiling in tilings(kernel):
        if len(fitting) > 200 and budget.used > 0.3:
            return fitting, refused, False
        if misfit := tiling.misfit(least):
            refused.append((tiling, misfit))
        else:
            fitting.append(tiling)
            tiling.bound_ns(least)
            budget.spend(len(kernel.tasks) / 10)
    if not fitting:
        tiling, misfit = refused[-1]
        advice = f"try a larger {kernel.inner}" if not misfit.rings else "try smaller tiles, or less depth"
        raise InputError(f"no tiling fits: {tiling} {misfit.reason}; {advice}")
    return fitting, refused, True


def _other_depths(best: KernelRun, budget: Budget) -> dict[str, KernelRun | Misfit]:
    """Simulate the best tiling at other depths, or say why they do not fit."""
    variants: dict[str, KernelRun | Misfit] = {}
    for name, depths in _variants(best):
        if misfit := best.tiling.misfit(depths):
            variants[name] = misfit
        elif depths == best.depths:
            variants[name] = best
        elif can_simulate(budget, best.tiling):
            variants[name] = best_run(best.tiling, depths, budget, [best.order])
    return variants


def _variants(best: KernelRun) -> Iterator[tuple[str, Depths]]:
    """Yield other depths to show: all buffers alike, and then one slot more for each."""
    rings = best.tiling.kernel.rings
    for depth in (1, 2, 3):
        yield f"all {depth}", tuple(depth if len(ring.users) > 1 else 1 for ring in rings)
    for at, (ring, depth) in enumerate(zip(rings, best.depths, strict=True)):
        if len(ring.users) > 1:
            yield f"{ring.name}={depth + 1}", with_depth(best.depths, at, depth + 1)
