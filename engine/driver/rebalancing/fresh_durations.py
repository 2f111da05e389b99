"""Puts durations that were measured under a running plan into its graph."""

import math
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction

from streamplan.models.errors import InputError, quote, suggestion
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan
from streamplan.models.values import count


def with_durations(graph: Graph, hardware: Hardware, plan: Plan, measured_ns: Mapping[str, int], origin: str) -> Graph:
    """Set durations that were seen on each op's device and under its core limit. Its other modes scale alike."""
    device_of = {name: stream.device for stream in plan.streams for name in stream.ops}
    ops = list(graph.ops)
    for name, seen_ns in measured_ns.items():
        if name not in graph.index:
            raise InputError(f"the graph has no op {quote(name)}; {suggestion(name, graph.index, 'leave it out')}")
        op, speed = ops[graph.index[name]], Fraction(str(hardware.speed_of(device_of.get(name, 0))))
        new_ns = math.floor(count(seen_ns, f"the duration of {quote(name)} in ns") * speed)
        limit = plan.core_limits.get(name)
        old_ns = next((mode.duration_ns for mode in op.modes if mode.demand == limit), op.duration_ns)
        scaled_ns = [mode_ns * new_ns // old_ns if old_ns else new_ns for mode_ns, _ in op.modes_on({})]
        modes = tuple(replace(mode, duration_ns=mode_ns) for mode, mode_ns in zip(op.modes, scaled_ns[1:], strict=True))
        ops[graph.index[name]] = replace(op, duration_ns=scaled_ns[0], modes=modes, timing="measured")
    earlier = any(op.timing == "measured" and op.name not in measured_ns for op in graph.ops)
    source = f"{graph.measured_on or 'unnamed hardware'} and {origin}" if earlier else origin
    return replace(graph, ops=tuple(ops), measured_on=source)
