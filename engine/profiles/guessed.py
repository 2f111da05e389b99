"""Builds one step's graph from a trace alone, which shows the order in which things ran but not their data."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from streamplan.models.graph import Edge, Graph
from streamplan.models.hardware import Hardware
from streamplan.models.op import Op
from streamplan.profiles.device.join import measured_op
from streamplan.profiles.device.kineto import DeviceTask, Trace
from streamplan.profiles.device.queueing import queued_runs
from streamplan.profiles.device.typical import ProfileStep, TimedTask
from streamplan.profiles.rebuild.steps import EARLIER, RebuiltStep


def device_graph(steps: Sequence[RebuiltStep], hardware: Hardware, pools: Mapping[str, int], source: str) -> Graph:
    """Make the median warm step fit for planning: alone, with demands, and without its waits for cores."""
    warm = sorted(steps[1:] or steps, key=lambda step: sum(task.duration_ns for task in step.tasks if task))
    step = warm[len(warm) // 2]
    tasks = {op.name: task for op, task in zip(step.graph.ops, step.tasks, strict=True) if task}
    waits = queued_runs(list(tasks.values()), pools)
    kernels = {
        name: TimedTask(task.kind, task.duration_ns - waits.get(at, 0)) for at, (name, task) in enumerate(tasks.items())
    }
    ops = {
        op.name: measured_op(op, [[kernels[op.name]]], hardware) if op.name in kernels else op
        for op in step.graph.ops
        if op.name in kernels or op.type != EARLIER
    }
    edges = {(e.source, e.target): e for e in step.graph.edges if e.source in ops and e.target in ops}
    edges |= {pair: Edge(*pair) for pair in _after_syncs(step) if pair[1] in ops}
    basis = ProfileStep((), source, queued_ns=sum(waits.values())).basis
    graph = replace(step.graph, ops=tuple(ops.values()), edges=tuple(edges.values()))
    return replace(graph, hardware=hardware, measured_on=f"{source} ({basis})")


def _after_syncs(step: RebuiltStep) -> Iterator[tuple[str, str]]:
    """Pair each op that the host waited for with the next op of every stream. A captured graph has no host."""
    stream_of = {name: at for at, stream in enumerate(step.plan.streams) for name in stream.ops}
    awaited, behind = None, set[int]()
    for op in step.graph.ops:
        if awaited and stream_of[op.name] not in behind:
            behind.add(stream_of[op.name])
            yield awaited, op.name
        if op.sync:
            awaited, behind = op.name, set()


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
