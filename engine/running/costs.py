"""Measures a model's op durations, and the costs of events, streams and transfers, on this machine.

The probes run the model itself, because a hand-over costs more than a wake-up: more calls into the framework, turns at
Python's lock, and tensors in another core's cache. No probe is a plan that anyone would choose, so a prediction from
these costs owes nothing to a run of the plan that it is for.
"""

import statistics
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import replace

from streamplan.catalog.cpu import cpu
from streamplan.models.checker import check_plan
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware, Link, Source
from streamplan.running import probes
from streamplan.running.backend import Model, RunnerFactory
from streamplan.running.planned import planned
from streamplan.running.timing import Timing, measure

PIECES, HOPS, LARGE_BYTES = 96, 8, 1 << 21
LONG_RUN_NS = 10_000_000
"""A quicker model is repeated more often, or its samples would all come from one moment of a drifting machine."""


def measure_costs(model: Model, *, cores: int, devices: int = 1, repeats: int = 30) -> Graph:
    """Return the model's graph with measured durations, and measured costs in its `hardware`.

    `cores` is for all devices together.
    """
    graph = model.profile(max(3, repeats // 3))
    if model.device != "cpu":
        return replace(graph, hardware=model.device_hardware())
    pieces, hardware = probes.pieces_of(graph, PIECES), cpu(max(1, cores // devices))
    probe = probes.scattered(graph, pieces)
    factories = {"whole": planned(model, probes.in_line(graph))}
    if len(pieces) > 1:
        factories |= {"cut": probes.piece_by_piece(model, pieces), "scattered": planned(model, probe)}
    total_ns = sum(op.duration_ns for op in graph.ops)
    timings = _timed(factories, repeats * max(1, min(repeats, LONG_RUN_NS // max(1, total_ns))))
    whole_ns = timings["whole"].median_ns
    # The profiler's clock adds to each op and leaves out what lies between ops; the whole run has neither fault.
    graph = scaled(graph, whole_ns / total_ns if total_ns else 1)
    if len(pieces) > 1:
        call_ns = max(0, _excess_ns(timings["cut"], timings["whole"])) // (len(pieces) - 1)
        probe_ns = whole_ns + _excess_ns(timings["scattered"], timings["whole"])

        def simulated_ns(cost_ns: int) -> int:
            return check_plan(graph, _with_hand_over(cpu(2), cost_ns, call_ns), probe).makespan_ns

        hardware = _with_hand_over(hardware, bisect_left(range(probe_ns), probe_ns, key=simulated_ns), call_ns)
    return replace(graph, hardware=_with_link(hardware, devices, repeats) if devices > 1 else hardware)


def scaled(graph: Graph, factor: float) -> Graph:
    """Multiply the duration of every op, in every mode, by `factor`."""
    ops = (
        replace(
            op,
            duration_ns=round(op.duration_ns * factor),
            modes=tuple(replace(mode, duration_ns=round(mode.duration_ns * factor)) for mode in op.modes),
        )
        for op in graph.ops
    )
    return replace(graph, ops=tuple(ops))


def _timed(factories: Mapping[str, RunnerFactory], repeats: int) -> Mapping[str, Timing]:
    return measure(factories, warmups=max(1, repeats // 10), repeats=repeats)


def _excess_ns(slower: Timing, faster: Timing) -> int:
    """Take the median difference of paired samples. A pair was taken close together, so drift cancels out."""
    pairs = zip(slower.samples_ns, faster.samples_ns, strict=True)
    return round(statistics.median(first - second for first, second in pairs))


def _with_hand_over(hardware: Hardware, cost_ns: int, call_ns: int) -> Hardware:
    """Split the cost of handing work to another thread into the event and stream costs of the hardware."""
    wait_ns = min(cost_ns, 2 * call_ns)
    sources = {
        "event_latency_us": Source("measured", "fitted to a run of the model's pieces on two threads"),
        "event_wait_us": Source("measured", "two more calls: an event cuts the stream at each of its ends"),
        "stream_overhead_us": Source("measured", "taken to be one more hand-over"),
    }
    return replace(
        hardware,
        event_latency_ns=cost_ns - wait_ns,
        event_wait_ns=wait_ns,
        stream_overhead_ns=cost_ns,
        sources={**hardware.sources, **sources},
    )


def _with_link(hardware: Hardware, devices: int, repeats: int) -> Hardware:
    """Measure the latency and the bandwidth between two processes, and add them as the hardware's link."""
    relays = {"small": probes.Relay(HOPS, 1), "large": probes.Relay(HOPS, LARGE_BYTES)}
    timings = _timed({name: planned(relay, relay.between_devices()) for name, relay in relays.items()}, repeats)
    bandwidth = LARGE_BYTES * HOPS / max(1, _excess_ns(timings["large"], timings["small"]))
    link = Link(float(f"{bandwidth:.3g}"), timings["small"].median_ns // HOPS + hardware.event_wait_ns)
    source = Source("measured", "an array sent back and forth between two processes")
    sources = {**hardware.sources, "link.bandwidth_gb_s": source, "link.latency_us": source}
    return replace(hardware, link=link, device_count=devices, sources=sources)
