"""Corrects a graph's costs, so that the simulator agrees with runs that were measured."""

import math
from collections.abc import Sequence
from dataclasses import replace

from streamplan.models.checker import check_plan
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware, Link, Source
from streamplan.models.plan import Plan
from streamplan.running.costs import scaled

MAX_FACTOR, STEPS, REGULARISATION = 64.0, 16, 1e-4
"""The last weighs a change of costs against the errors, so costs that the runs say nothing about stay as they are."""


def simulated_ns(graph: Graph, plan: Plan) -> int:
    assert graph.hardware is not None
    verdict = check_plan(graph.untimed(), graph.hardware, plan)
    assert verdict, verdict.reason
    return verdict.makespan_ns


def corrected(graph: Graph, runs: Sequence[tuple[Plan, int]]) -> Graph:
    """Fit two factors to (plan, measured time): one on all durations, one on all costs of events, streams and links.

    A handful of end-to-end times supports no more than that. The first run is the one-stream plan, and sets the first
    factor; the second factor is the one with the least squared error, in logarithms, over all runs.
    """
    hardware = graph.hardware
    assert hardware is not None
    if not (plain_ns := simulated_ns(graph, runs[0][0])):
        return graph
    graph = scaled(graph, runs[0][1] / plain_ns)

    def with_costs(exponent: float) -> Graph:
        return replace(graph, hardware=_with_costs_scaled(hardware, math.exp(exponent)))

    def misfit(exponent: float) -> float:
        guess = with_costs(exponent)
        errors = (math.log(max(1, simulated_ns(guess, plan)) / measured_ns) for plan, measured_ns in runs)
        return sum(error**2 for error in errors) + REGULARISATION * exponent**2

    best, step = 0.0, math.log(MAX_FACTOR) / 2
    least = misfit(best)
    for _ in range(STEPS if len(runs) > 1 else 0):
        least, best = min((least, best), *((misfit(near), near) for near in (best - step, best + step)))
        step /= 2
    return with_costs(best) if best else graph


def _with_costs_scaled(hardware: Hardware, factor: float) -> Hardware:
    def slowed(bandwidth_gb_s: float) -> float:
        return float(f"{bandwidth_gb_s / factor:.4g}")

    def slower(link: Link) -> Link:
        bandwidth = link.bandwidth_gb_s and slowed(link.bandwidth_gb_s)
        latency_ns, launch_ns = round(link.latency_ns * factor), round(link.launch_ns * factor)
        return replace(link, bandwidth_gb_s=bandwidth, latency_ns=latency_ns, launch_ns=launch_ns)

    paths = ["event_latency_us", "event_wait_us", "stream_overhead_us"]
    paths += ["link.bandwidth_gb_s", "link.latency_us"] if hardware.link else []
    return replace(
        hardware,
        event_latency_ns=round(hardware.event_latency_ns * factor),
        event_wait_ns=round(hardware.event_wait_ns * factor),
        stream_overhead_ns=round(hardware.stream_overhead_ns * factor),
        link=hardware.link and slower(hardware.link),
        links={ends: slower(link) for ends, link in hardware.links.items()},
        channels=[replace(one, bandwidth_gb_s=slowed(one.bandwidth_gb_s)) for one in hardware.channels],
        sources={**hardware.sources, **dict.fromkeys(paths, Source("measured", "fitted to whole runs of plans"))},
    )
