"""Finds how far a plan's speed-up may be off when its durations are estimates."""

import copy
import math
import random
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace

from streamplan.driver.scoreboard import Entry, Scoreboard
from streamplan.models.costs import EstimateError
from streamplan.models.execution import Execution
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.placement import Placement
from streamplan.models.plan import Event, Plan, Stream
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
    estimated_ns = sum(op.duration_ns for op in graph.ops if op.timing == "estimated")
    share = estimated_ns / (sum(op.duration_ns for op in graph.ops) or 1)
    if share < MIN_ESTIMATED_SHARE:
        return None
    error = rates.error if rates and rates.error else ASSUMED_ERROR
    found = Uncertainty(share, errors_measured=error is not ASSUMED_ERROR)
    if len(graph.ops) > MAX_OPS or not board.single_stream_ns:
        return found
    is_period = request.objective == "throughput"
    low, high = _speedups(Execution(Placement(graph, board.hardware, entry.plan)), board, error, is_period)
    speedup = board.single_stream_ns / entry.value_ns if entry.value_ns else 1.0
    found = replace(found, speedup_low=min(low, speedup), speedup_high=max(high, speedup))
    if low >= WORTH_STREAMS or request.devices[-1] > 1 or 1 in (request.streams[-1], board.hardware.max_streams):
        return found
    _, potential = _speedups(_unhindered(graph, board.hardware, entry.plan.streams[0].device), board, error, False)
    potential = max(potential, high, speedup)
    return replace(found, potential=potential, needs_profile=potential >= WORTH_STREAMS)


def _unhindered(graph: Graph, hardware: Hardware, device: int) -> Execution:
    """Run each op as soon as its data and its cores allow, as if streams and events cost nothing."""
    free = replace(hardware, event_latency_ns=0, event_wait_ns=0, stream_overhead_ns=0)
    names = [op.name for op in graph.ops]
    pairs = dict.fromkeys((names[edge.source], names[edge.target]) for edge in graph.dependencies)
    plan = Plan(tuple(Stream((name,), device) for name in names), tuple(Event(*pair) for pair in pairs))
    if any(op.stream is not None for op in graph.ops):
        graph = replace(graph, ops=tuple(replace(op, stream=None) for op in graph.ops))
    return Execution(Placement(graph, replace(free, max_streams=None, max_events=None), plan))


def _speedups(execution: Execution, board: Scoreboard, error: EstimateError, is_period: bool) -> tuple[float, float]:
    """Return the range that holds nine in ten of the drawn speed-ups. One stream runs the same drawn durations."""
    ops = execution.placement.graph.ops
    alone_ns = sum(op.duration_ns for op in ops)
    ratios = []
    for drawn, factors in _draws(execution, error, max(8, min(100, 10_000 // len(ops))), board.request.seed):
        change = sum(op.duration_ns * factor for op, factor in zip(ops, factors, strict=True)) / alone_ns
        value_ns = loads(drawn).period_ns if is_period else replay(drawn).makespan_ns
        fixed_ns = max(0, (board.single_stream_ns or 0) - alone_ns)  # The gaps between kernels are no estimates.
        ratios.append((fixed_ns + ((board.single_stream_ns or 0) - fixed_ns) * change) / max(1, value_ns))
    ratios.sort()
    return ratios[len(ratios) // 20], ratios[-1 - len(ratios) // 20]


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
