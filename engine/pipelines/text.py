"""Describes a periodic schedule, in sentences, as a table and as JSON."""

from fractions import Fraction
from typing import Any

from streamplan.models.values import counted, show_us, to_us
from streamplan.pipelines.periodic import Periodic
from streamplan.reporting.sections import Table
from streamplan.reporting.text import in_us, optimality


def loads_table(found: Periodic) -> Table:
    header = ["unit", "busy us an item", "load"]
    rows = [
        [
            f"pool {load.name}" if load.is_pool else load.name,
            in_us(round(load.busy_ns)),
            f"{share(load.busy_ns, found):.1%}",
        ]
        for load in found.loads
    ]
    return Table([header, *rows], header[1:], max(range(len(rows)), key=lambda at: found.loads[at].busy_ns))


def share(busy_ns: Fraction, found: Periodic) -> float:
    return float(busy_ns / found.period_ns) if found.period_ns else 0.0


def findings(found: Periodic) -> list[str]:
    items, busiest = found.pipeline.iterations, max(load.busy_ns for load in found.loads)
    since = "arrival" if found.pipeline.arrival_ns else "first start"
    how = (
        "simulated" if found.simulated_items == items else f"carried on exactly from {found.simulated_items} simulated"
    )
    among = "" if found.worst_latency_is_exact else " among the early and the last items; others may take longer"
    return [
        f"Period: {show_us(round(found.period_ns))} an item, {optimality(found.period_ns, found.period_bound_ns)}. "
        f"The bound is the larger of the busiest unit or pool, {show_us(round(busiest))}, and the longest cycle, "
        f"{show_us(round(found.cycle_bound_ns))}.",
        f"Latency from an item's {since}: {show_us(found.first_latency_ns)} for the first, and at worst "
        f"{show_us(found.worst_latency_ns)}{among}.",
        f"Total: {show_us(found.makespan_ns)} for {counted(items, 'item')} ({how}), "
        f"{optimality(found.makespan_ns, found.makespan_bound_ns)}.",
    ]


def to_json(found: Periodic) -> dict[str, Any]:
    return {
        "iterations": found.pipeline.iterations,
        "simulated_iterations": found.simulated_items,
        "period_us": float(found.period_ns / 1000),
        "period_bound_us": float(found.period_bound_ns / 1000),
        "longest_cycle_us": float(found.cycle_bound_ns / 1000),
        "makespan_us": to_us(found.makespan_ns),
        "lower_bound_us": to_us(found.makespan_bound_ns),
        "status": found.status,
        "latency_us": to_us(found.first_latency_ns),
        "worst_latency_us": to_us(found.worst_latency_ns),
        "worst_latency_is_exact": found.worst_latency_is_exact,
        "bottleneck": found.bottleneck,
        "loads": [
            {"pool" if load.is_pool else "unit": load.name, "busy_us": float(load.busy_ns / 1000)}
            | {"load": share(load.busy_ns, found)}
            for load in found.loads
        ],
    }
