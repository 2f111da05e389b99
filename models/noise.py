"""Simulates a plan under random durations, to show how it holds up when the profile is off."""

import copy
import math
import random
import statistics

from streamplan.models.execution import Execution
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.placement import Placement
from streamplan.models.plan import Plan
from streamplan.models.request import Objective
from streamplan.models.result import Spread
from streamplan.models.simulator import replay
from streamplan.models.throughput import loads


def spread_of(
    graph: Graph,
    hardware: Hardware,
    plan: Plan,
    noise: float,
    samples: int,
    seed: int = 0,
    objective: Objective = "latency",
) -> Spread:
    """Simulate a valid plan with each op's duration times a log-normal factor of mean 1 and deviation `noise`.

    One seed gives every plan of a graph the same factors. Ops queue where their cores are then short.
    """
    execution = Execution(Placement(graph, hardware, plan))
    rng, sigma, ops = random.Random(seed), math.sqrt(math.log1p(noise**2)), execution.op_count
    perturbed, values = copy.copy(execution), []
    for _ in range(samples):
        durations = [round(ns * math.exp(rng.gauss(-(sigma**2) / 2, sigma))) for ns in execution.duration_ns[:ops]]
        perturbed.duration_ns = durations + execution.duration_ns[ops:]
        values.append(loads(perturbed).period_ns if objective == "throughput" else replay(perturbed).makespan_ns)
    values.sort()
    low, high = values[samples // 20], values[-1 - samples // 20]
    return Spread(noise, samples, round(statistics.fmean(values)), low, statistics.median_low(values), high)
