"""Searches tile sizes and buffer depths by best-first branch and bound."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from streamplan.heuristics.budget import Budget
from streamplan.pipelines.kernel.model import Depths, TiledKernel
from streamplan.pipelines.kernel.order import IssueOrder, as_written, pipelined, revisits_a_pipe
from streamplan.pipelines.kernel.run import KernelRun
from streamplan.pipelines.kernel.tiling import Misfit, Tiling

SHOWN, TILE_OPS_PER_WORK, ORDER_WORK = 5, 2, 400
FEW_STEPS = 50
"""In so short a run, the order with the best period need not end first."""


@dataclass(frozen=True, slots=True)
class BestTilings:
    runs: Sequence[KernelRun]
    """The best tilings, best first, each at its best depths."""
    bound_ns: int
    """No candidate beats it, in any order of its stages."""
    simulated: int
    is_complete: bool


def tilings(kernel: TiledKernel) -> Iterator[Tiling]:
    """Yield every tiling, the largest first."""
    for sizes in product(*(axis.choices[::-1] for axis in kernel.axes.values())):
        yield Tiling(kernel, dict(zip(kernel.axes, sizes, strict=True)))


def with_depth(depths: Depths, ring: int, depth: int) -> Depths:
    return (*depths[:ring], depth, *depths[ring + 1 :])


def best_run(tiling: Tiling, depths: Depths, budget: Budget, known: Sequence[IssueOrder] = ()) -> KernelRun:
    """Simulate the known orders, and a software-pipelined one if that could do better, and return the best."""
    matters = revisits_a_pipe(tiling.kernel)
    orders = [order for order in dict.fromkeys(known) if order.suits(tiling, depths)]
    runs = [_timed(KernelRun(tiling, depths, order), budget) for order in orders]
    if matters and not budget.exhausted and all(run.makespan_ns > tiling.bound_ns(depths) for run in runs):
        # Counted in work even under a time limit, so that a busy machine finds the same order.
        own = Budget(work=min(ORDER_WORK, budget.left), seed=budget.seed, parent=budget)
        order = pipelined(tiling, depths, own)
        budget.spend(own.used * (own.work or 0))
        if order not in orders and order.suits(tiling, depths):
            runs.append(_timed(KernelRun(tiling, depths, order), budget))
    if not runs or (tiling.tiles * tiling.steps < FEW_STEPS and as_written(tiling.kernel) not in orders):
        runs.insert(0, _timed(KernelRun(tiling, depths, as_written(tiling.kernel)), budget))
    return min(runs, key=lambda run: run.makespan_ns)


def can_simulate(budget: Budget, tiling: Tiling) -> bool:
    """Whether one more simulation fits in."""
    return budget.left > _work(tiling)


def _work(tiling: Tiling) -> float:
    return 1 + sum(tiling.runs) / TILE_OPS_PER_WORK


def _timed(run: KernelRun, budget: Budget) -> KernelRun:
    budget.spend(_work(run.tiling))
    _ = run.makespan_ns, run.period_ns
    return run


def sweep(
    fitting: Sequence[Tiling], deepest: Depths, keep: int, budget: Budget, progress: Callable[[], None]
) -> BestTilings:
    """Find the `keep` best tilings.

    Every tiling must fit at its least depths. At least one is simulated, whatever the budget.
    """
    heap = [(tiling.bound_ns(deepest), -sum(deepest), at, deepest) for at, tiling in enumerate(fitting)]
    heapq.heapify(heap)
    seen: set[tuple[int, Depths]] = set()
    tried: dict[int, list[Depths]] = {}
    best: dict[int, KernelRun] = {}
    bounds: list[int] = []
    top: list[KernelRun] = []
    while heap and (len(top) < keep or heap[0][0] < top[-1].makespan_ns):
        if best and not can_simulate(budget, fitting[heap[0][2]]):
            return BestTilings(top, min(*bounds, heap[0][0]), len(bounds), False)
        bound_ns, _, at, depths = heapq.heappop(heap)
        tiling = fitting[at]
        budget.spend(0.1)
        if at in best and (
            bound_ns >= best[at].makespan_ns or any(all(map(int.__le__, depths, other)) for other in tried[at])
        ):
            continue
        if misfit := tiling.misfit(depths):
            if best or not budget.exhausted:
                for fewer in _shallower(tiling.kernel, depths, misfit):
                    if (at, fewer) not in seen:
                        seen.add((at, fewer))
                        heapq.heappush(heap, (tiling.bound_ns(fewer), -sum(fewer), at, fewer))
                continue
            return BestTilings([best_run(tiling, _first_fit(tiling, depths), budget)], bound_ns, 1, False)
        progress()
        run = best_run(tiling, depths, budget, [other.order for other in top[:2]])
        bounds.append(bound_ns)
        tried.setdefault(at, []).append(depths)
        if at not in best or run.makespan_ns < best[at].makespan_ns:
            best[at] = run
            top = sorted(best.values(), key=lambda one: one.makespan_ns)[:keep]
    is_hurried = budget.exhausted and revisits_a_pipe(fitting[0].kernel)
    return BestTilings(top, min(bounds), len(bounds), not is_hurried)


def _shallower(kernel: TiledKernel, depths: Depths, misfit: Misfit) -> Iterator[Depths]:
    for ring in sorted(misfit.rings):
        if fewer := [depth for depth in kernel.rings[ring].choices if depth < depths[ring]]:
            yield with_depth(depths, ring, fewer[-1])


def _first_fit(tiling: Tiling, depths: Depths) -> Depths:
    least = tuple(ring.choices[0] for ring in tiling.kernel.rings)
    while misfit := tiling.misfit(depths):
        depths = min(_shallower(tiling.kernel, depths, misfit), key=tiling.bound_ns, default=least)
    return depths


def without_spare_slots(run: KernelRun, budget: Budget) -> KernelRun:
    """Drop the buffer slots that gain nothing in the run's order, as far as the budget goes."""
    tiling = run.tiling
    for at in sorted(range(len(run.depths)), key=lambda ring: -tiling.slot_bytes[ring]):
        for depth in tiling.kernel.rings[at].choices:
            depths = with_depth(run.depths, at, depth)
            if depth >= run.depths[at] or not can_simulate(budget, tiling):
                break
            if tiling.bound_ns(depths) > run.makespan_ns or tiling.misfit(depths):
                continue
            if not run.order.suits(tiling, depths):
                continue
            if (other := _timed(KernelRun(tiling, depths, run.order), budget)).makespan_ns <= run.makespan_ns:
                run = other
    return run
