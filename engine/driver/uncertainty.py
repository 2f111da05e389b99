"""Finds how far a plan's speed-up may be off when its durations are estimates."""

import copy
import math
import random
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from itertools import compress

from streamplan.driver.scoreboard import Entry, Scoreboard
from streamplan.models.costs import EstimateError
from streamplan.models.execution import Execution
from streamplan.models.placement import Placement
from streamplan.models.result import Uncertainty
from streamplan.models.simulator import replay
from streamplan.models.throughput import loads

MIN_ESTIMATED_SHARE = 0.1
"""With less of the time estimated, the verdict treats the durations as known."""
MAX_OPS = 20_000
"""A larger graph gets no range, as the draws would take seconds."""
WORTH_STREAMS = 1.03
"""A smaller speed-up does not pay for applying a plan."""
ASSUMED_ERROR = EstimateError(kernel=0.5, family=0.4, model=0.3)
"""For hardware whose estimates were never compared with measurements."""


def uncertainty_of(board: Scoreboard, entry: Entry) -> Uncertainty | None:
    """Simulate the plan on durations and demands drawn from the estimator's errors, if they are estimates."""
    graph, request, rates = entry.graph, board.request, board.hardware.roofline
    durations = graph.op_table.column("duration_ns")
    estimated_ns = sum(compress(durations, graph.op_table.by_kind(lambda op: op.timing == "estimated")))
    share = estimated_ns / (sum(durations) or 1)
    if share < MIN_ESTIMATED_SHARE:
        return None
    error = rates.error if rates and rates.error else ASSUMED_ERROR
    found = Uncertainty(share, errors_measured=error is not ASSUMED_ERROR)
    if graph.op_count > MAX_OPS or not board.single_stream_ns:
        return found
    execution, single_ns = Execution(Placement(graph, board.hardware, entry.plan)), board.single_stream_ns
    asks_for_streams = request.devices[-1] == 1 < board.usable_streams()
    alone_ns = sum(op.duration_ns for op in graph.ops)
    fixed_ns = max(0, single_ns - alone_ns)  # The gaps between kernels are no estimates.
    speedups, ceilings = [], []
    for drawn, factors in _draws(execution, error, max(8, min(100, 10_000 // len(graph.ops))), request.seed):
        change = sum(op.duration_ns * factor for op, factor in zip(graph.ops, factors, strict=True)) / alone_ns
        value_ns = loads(drawn).period_ns if request.objective == "throughput" else replay(drawn).makespan_ns
        speedups.append((fixed_ns + (single_ns - fixed_ns) * change) / max(1, value_ns))
        ceilings.append(_ceiling(drawn) if asks_for_streams else 1.0)
    speedup, (low, high) = single_ns / max(1, entry.value_ns), _nine_in_ten(speedups)
    found = replace(found, speedup_low=min(low, speedup), speedup_high=max(high, speedup))
    if min(low, speedup) >= WORTH_STREAMS or not asks_for_streams:
        return found
    potential = max(_nine_in_ten(ceilings)[1], high, speedup)
    return replace(found, potential=potential, needs_profile=potential >= WORTH_STREAMS)


def _nine_in_ten(values: list[float]) -> tuple[float, float]:
    ranked = sorted(values)
    return ranked[len(ranked) // 20], ranked[-1 - len(ranked) // 20]


def _ceiling(execution: Execution) -> float:
    """Return the most that streams could gain on one device, by the longest path and by each pool's load."""
    placement, graph, hardware = execution.placement, execution.placement.graph, execution.placement.hardware
    taken_ns = [ns and ns + hardware.kernel_gap_ns for ns in execution.duration_ns]
    before, end_ns, load = graph.edge_predecessors(), [0] * len(graph.ops), Counter[str]()
    for op in graph.order:
        end_ns[op] = taken_ns[op] + max((end_ns[other] for other in before[op]), default=0)
        for pool, units in placement.demand[op].items():
            load[pool] += units * execution.duration_ns[op]
    pools = hardware.resources_on(placement.device_of[0])
    return sum(taken_ns) / max(1, *end_ns, *(total / pools[pool] for pool, total in load.items()))


def _draws(
    execution: Execution, error: EstimateError, samples: int, seed: int
) -> Iterator[tuple[Execution, list[float]]]:
    """Yield the execution with other durations and demands, and each op's factor.

    The ops of a family share one error, and equal kernels share another, as they would on a device.
    """
    rng, placement = random.Random(seed), execution.placement
    ops = placement.graph.ops
    families: dict[Hashable, int] = {}
    kernels: dict[Hashable, int] = {}
    classes = [
        (
            families.setdefault(op.work.family if op.work else op.type, len(families)),
            kernels.setdefault((op.work or op.type, op.duration_ns, demand, device), len(kernels)),
        )
        for op, demand, device in zip(ops, map(_pairs, placement.demand), placement.device_of, strict=True)
    ]
    first = {kernel: at for at, (_, kernel) in reversed(list(enumerate(classes)))}
    own = math.sqrt(max(0.0, error.kernel**2 - error.family**2)) or error.kernel / 2
    guessed = [op.timing == "estimated" for op in ops]
    pools = {device: placement.hardware.resources_on(device) for device in placement.streams_on}
    for _ in range(samples):
        by_family, by_kernel = [rng.gauss(0, error.family) for _ in families], [rng.gauss(0, own) for _ in kernels]
        factors = [
            math.exp(by_family[family] + by_kernel[kernel]) if is_guess else 1.0
            for (family, kernel), is_guess in zip(classes, guessed, strict=True)
        ]
        demands = {
            kernel: _scaled(placement.demand[at], math.exp(rng.gauss(0, error.cores)), pools[placement.device_of[at]])
            for kernel, at in first.items()
        }
        drawn = copy.copy(execution)
        drawn.placement = copy.copy(placement)
        drawn.placement.demand = [
            demands[kernel] if is_guess and op.name not in placement.plan.core_limits else demand
            for op, (_, kernel), is_guess, demand in zip(ops, classes, guessed, placement.demand, strict=True)
        ]
        timed = zip(execution.duration_ns, factors, strict=False)
        drawn.duration_ns = [math.ceil(ns * factor) for ns, factor in timed] + execution.duration_ns[len(ops) :]
        yield drawn, factors


def _pairs(demand: Mapping[str, int]) -> Hashable:
    return tuple(demand.items())


def _scaled(demand: Mapping[str, int], factor: float, pools: Mapping[str, int]) -> Mapping[str, int]:
    """Scale a demand. One that fills its pool stays so: a large kernel has many more blocks than there are cores."""
    return {
        pool: units if units == pools[pool] else max(1, min(pools[pool], round(units * factor)))
        for pool, units in demand.items()
    }
