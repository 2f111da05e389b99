"""Builds one step's graph from a trace alone, which shows the order in which things ran but not their data."""

from collections import Counter, defaultdict
from itertools import pairwise

from streamplan.models.graph import Edge, Graph
from streamplan.models.hardware import Hardware
from streamplan.models.op import Op
from streamplan.profiles.device.kineto import DeviceTask, Trace


def host_graph(trace: Trace, hardware: Hardware) -> Graph:
    """Chain the outermost operators of the median warm step."""
    steps: dict[str, list[DeviceTask]] = defaultdict(list)
    for task in trace.tasks:
        steps[trace.step_of(task)].append(task)
    warm = sorted([*steps.values()][1:] or steps.values(), key=lambda own: (len(own), sum(t.duration_ns for t in own)))
    ops, seen, demand = [], Counter[str](), {"cpu": 1} if "cpu" in hardware.resources else {}
    for task in warm[len(warm) // 2]:
        seen[name := task.kind.name] += 1
        ops.append(Op(f"{name} #{seen[name]}", task.duration_ns, demand, type=name, timing="measured"))
    edges = (Edge(first.name, second.name, guessed=True) for first, second in pairwise(ops))
    return Graph(tuple(ops), tuple(edges), hardware=hardware, measured_on=f"{trace.source} (one step)")
