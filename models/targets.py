"""What each runtime can obey, and so what a plan for it may use."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from streamplan.models.errors import InputError, listing, quote, suggestion
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware

ASCEND_POOLS = frozenset({"aic", "aiv"})
Stages = Literal["layers", "split-points", "modules"]
"""What a runtime places whole: contiguous runs of a language model's layers, or of any modules; or modules anywhere."""
GE_OPTION = "ge-option"
"""The target that takes no plan at all: GE makes its own, by the strategy that one option names."""


@dataclass(frozen=True, slots=True)
class Target:
    """The features of a plan that one runtime supports."""

    fixed_order: bool = False
    """It takes only a stream id for each op, and derives order and events itself."""
    core_limits: Literal["always", "ascend", "never"] = "never"
    several_devices: bool = False
    derived_graphs: bool = False
    """It needs no model behind the graph, so ops may be fused, and tensors split or compressed."""
    needs_labels: bool = False
    """It makes no event between collectives, and starts a labelled stream only on its `StreamSwitch`'s condition."""
    direct_events: bool = False
    """It makes an event for an edge between two streams even if events through a third already order the two ops."""
    max_streams: int | None = None
    """On a device. More would share the runtime's own."""
    stages: Stages | None = None
    """It places whole parts of the model, and runs each device's ops in the model's order."""
    default_streams: str | None = None

    def limits_cores_on(self, hardware: Hardware) -> bool:
        is_ascend = not ASCEND_POOLS.isdisjoint(hardware.resources)
        return self.core_limits == "always" or (self.core_limits == "ascend" and is_ascend)


TARGETS = {
    "ge-pass": Target(fixed_order=True, needs_labels=True),
    GE_OPTION: Target(fixed_order=True, default_streams="1-8,16,32,64"),
    # GE orders each stream itself, but control edges can hold it to any order.
    "torchair": Target(core_limits="always", direct_events=True),
    # torch.cuda and torch.npu hand out their streams in turn from a pool.
    "torch": Target(core_limits="ascend", max_streams=32),
    "recipe": Target(core_limits="ascend", max_streams=32),
    "launch-list": Target(core_limits="always", several_devices=True, derived_graphs=True),
    "onnx": Target(several_devices=True),
    "ort-streams": Target(fixed_order=True, needs_labels=True),
    "vllm": Target(several_devices=True, max_streams=1, stages="layers"),
    "pipelining": Target(several_devices=True, max_streams=1, stages="split-points"),
    "device-map": Target(several_devices=True, max_streams=1, stages="modules"),
    "run": Target(several_devices=True),
}


def target_named(name: str) -> Target:
    if not isinstance(name, str) or name not in TARGETS:
        advice = suggestion(str(name), TARGETS, f"use one of {listing(list(TARGETS))}")
        raise InputError(f"--for {quote(name)} is unknown; {advice}")
    return TARGETS[name]


def stages_for(name: str | None) -> Stages | None:
    return None if name is None else target_named(name).stages


def labelled_for(name: str | None, graph: Graph, most_streams: int) -> Graph:
    """The graph with the stream labels that the target needs. A plan for it is one for the graph as given."""
    if name is None or not target_named(name).needs_labels:
        return graph
    labels = list(dict.fromkeys(op.stream for op in graph.ops if op.stream is not None))
    label: str | int = min({f"{name} {at}" for at in range(len(labels) + 1)}.difference(labels))
    if labels and has_switch(graph):
        bound = {op.name for op in graph.ops}
    elif bound := {op for pair in loose_collectives(graph) for op in pair}:
        own = [op.stream for op in graph.ops if op.name in bound and op.stream is not None]
        label = own[0] if own else labels[0] if len(labels) >= most_streams else label
    else:
        return graph
    ops = (replace(op, stream=label) if op.stream is None and op.name in bound else op for op in graph.ops)
    return replace(graph, ops=tuple(ops))


def has_switch(graph: Graph) -> bool:
    return any((op.type or "").startswith("StreamSwitch") for op in graph.ops)


def loose_collectives(graph: Graph, streams: Iterable[Sequence[str]] = ()) -> Iterator[tuple[str, str]]:
    """Successive collectives that neither data nor these streams, each in graph order, keep in order."""
    ordered = [graph.ops[at] for at in graph.order]
    before: dict[str, list[str]] = {op.name: [] for op in ordered}
    data = ((edge.source, edge.target) for edge in graph.edges if edge.tensor is not None or graph.ge_stage is None)
    for first, second in (*data, *(pair for stream in streams for pair in pairwise(stream))):
        before[second].append(first)
    seen: list[str] = []
    latest: dict[str, int] = {}  # the last collective that is sure to be over once the op is
    for op in ordered:
        latest[op.name] = max((latest[earlier] for earlier in before[op.name]), default=-1)
        if op.collective:
            if latest[op.name] < len(seen) - 1:
                yield seen[-1], op.name
            latest[op.name] = len(seen)
            seen.append(op.name)
