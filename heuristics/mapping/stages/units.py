"""Divides a graph into the units that a runtime places whole, and checks that a plan keeps to them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from streamplan.heuristics.mapping.layers import layer_names
from streamplan.heuristics.mapping.stages.modules import ModuleNotes, on_one_device, outer_modules, paths_to, scope_of
from streamplan.models.errors import InputError, quote
from streamplan.models.graph import Graph
from streamplan.models.op import Op
from streamplan.models.plan import Plan
from streamplan.models.targets import Stages, target_named

MAX_UNITS = 2000
_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})[a-z]?")


@dataclass(frozen=True, slots=True)
class Unit:
    """Ops that share a device."""

    ops: tuple[str, ...]
    names: tuple[str, ...]
    """Its layers; or its modules; or the module that a stage would begin with."""


def units_of(graph: Graph, target: str) -> list[Unit]:
    """List the target's units in the order of their first ops. A user's group of ops lies within one unit."""
    ops, stages = [graph.ops[at] for at in graph.order], target_named(target).stages
    if stages == "layers":
        return _runs(ops, _layer_starts(ops, graph.name, target))
    if (notes := ModuleNotes.of(graph)) is None:
        raise InputError(
            f"{target} places a PyTorch model's modules, and {quote(graph.name)} has none; "
            "give a Hugging Face config.json, a .pt2 file or the graph of streamplan.from_torch"
        )
    return _runs(ops, _split_points(ops, notes)) if stages == "split-points" else _module_sets(graph, ops, notes)


def grouped(graph: Graph, units: Sequence[Unit]) -> Graph:
    """Make each unit a group, named after it."""
    if len(units) > MAX_UNITS:
        raise InputError(
            f"{quote(graph.name)} has {len(units):,} layers or modules to place, and the limit is {MAX_UNITS:,}; "
            "wrap runs of them in larger modules"
        )
    group = {op: unit.names[0] if unit.names else 0 for unit in units for op in unit.ops}
    return replace(graph, ops=tuple(replace(op, group=group[op.name]) for op in graph.ops))


def devices_of(units: Sequence[Unit], plan: Plan) -> list[int]:
    """Give the device of each unit, under a plan that keeps them whole."""
    device = {op: stream.device for stream in plan.streams for op in stream.ops}
    return [device[unit.ops[0]] for unit in units]


def stage_change(graph: Graph, units: Sequence[Unit], stages: Stages, plan: Plan) -> str | None:
    """Say what the runtime would change in a valid plan that has one stream on each device, or return None."""
    device = {op: stream.device for stream in plan.streams for op in stream.ops}
    for unit in units:
        if other := next((op for op in unit.ops if device[op] != device[unit.ops[0]]), None):
            return f"it keeps ops {quote(unit.ops[0])} and {quote(other)} on one device, and the plan parts them"
    position = {graph.ops[at].name: place for place, at in enumerate(graph.order)}
    for first, second in (pair for stream in plan.streams for pair in pairwise(stream.ops)):
        if position[first] > position[second]:
            return f"it keeps the model's order, and the plan runs {quote(first)} before {quote(second)}"
    turns = [device for device, _ in groupby(devices_of(units, plan))]
    if stages == "modules":
        is_first = turns[:1] == sorted(turns)[:1]
        return None if is_first else f"it puts the inputs on device {min(turns)}, and the plan begins on {turns[0]}"
    if again := [device for device, times in Counter(turns).items() if times > 1]:
        return f"it gives a device one contiguous stage, and the plan comes back to device {again[0]}"
    if stages == "layers" and turns != sorted(turns):
        return "its stages follow the devices' numbers, and the plan's do not"
    return None


def _runs(ops: Sequence[Op], starts: Sequence[tuple[int, str]]) -> list[Unit]:
    """Cut the ops before each named position but the first, unless a group would be parted."""
    last = {op.group: at for at, op in enumerate(ops)}
    reach, spanned = 0, set()
    for at, op in enumerate(ops):
        if reach >= at:
            spanned.add(at)
        if op.group is not None:
            reach = max(reach, last[op.group])
    runs: list[tuple[int, list[str]]] = [(0, [name for _, name in starts[:1]])]
    for at, name in starts[1:]:
        if at not in spanned:
            runs.append((at, []))
        runs[-1][1].append(name)
    ends = [*(at for at, _ in runs[1:]), len(ops)]
    spans = zip(runs, ends, strict=True)
    return [Unit(tuple(op.name for op in ops[at:end]), tuple(names)) for (at, names), end in spans if at < end]


def _layer_starts(ops: Sequence[Op], name: str, target: str) -> list[tuple[int, str]]:
    """Find the first op of each layer of the language model.

    That is the last stack, leaving out those whose layers have few ops, such as a list of heads. One before it, such as
    a vision tower, stays with the embedding.
    """
    stacks: dict[str, list[tuple[int, int, str]]] = {}
    for at, layer in enumerate(layer_names([op.name for op in ops])):
        if layer and (match := _NUMBERED.fullmatch(layer)):
            stacks.setdefault(match[1], []).append((at, int(match[2]), layer))
    if not stacks:
        raise InputError(
            f"{target} splits a language model between its numbered layers, and {quote(name)} has none; "
            "give the model's Hugging Face config.json"
        )
    sizes = {stack: len(members) / len({layer for *_, layer in members}) for stack, members in stacks.items()}
    last = [stack for stack, size in sizes.items() if size >= max(sizes.values()) / 4][-1]
    starts = [next(members) for _, members in groupby(stacks[last], lambda member: member[1])]
    for expected, (_, number, layer) in enumerate(starts):
        if number != expected:
            raise InputError(
                f"{target} runs layers in order from 0, and in {quote(name)} layer {quote(layer)} is out of turn; "
                "give the model's Hugging Face config.json"
            )
    return [(at, layer) for at, _, layer in starts]


def _split_points(ops: Sequence[Op], notes: ModuleNotes) -> list[tuple[int, str]]:
    """Find where each outer module begins, and name a module whose one call begins there.

    A module that is called twice would split the model twice. It shows by reading each weight twice in the same way.
    """
    reads = Counter((weight, op.type) for op in ops for weight in op.weights)
    scopes, members = [scope_of(op) for op in ops], dict[str, list[int]]()
    for at, module in enumerate(outer_modules(ops)):
        if module:
            members.setdefault(module, []).append(at)
    points: list[tuple[int, str]] = []
    for module, own in members.items():
        # A list of modules is never called, and one that has an op of its own, or is a marked block, is.
        called = {scopes[at] for at in own} | (notes.no_split & {module})
        name = next(path for path in paths_to(scopes[own[0]]) if path in called)
        inside = [at for at in own if name in paths_to(scopes[at])]
        counts = [reads[weight, ops[at].type] for at in inside for weight in ops[at].weights]
        if not points or (inside[-1] - inside[0] < len(inside) and min(counts, default=1) == 1):
            points.append((own[0], name))
    return points


def _module_sets(graph: Graph, ops: Sequence[Op], notes: ModuleNotes) -> list[Unit]:
    import networkx as nx

    position = {op.name: at for at, op in enumerate(ops)}
    before: list[list[int]] = [[] for _ in ops]
    for edge in graph.edges:
        if edge.tensor is not None:
            before[position[edge.target]].append(position[edge.source])
    modules, first = outer_modules(ops, notes.no_split), dict[str | int, int]()
    joined = nx.Graph(on_one_device(ops, before, modules, notes))
    joined.add_edges_from((at if op.group is None else first.setdefault(op.group, at), at) for at, op in enumerate(ops))

    def unit(members: Iterable[int]) -> Unit:
        names = dict.fromkeys(filter(None, (modules[at] for at in members)))
        return Unit(tuple(ops[at].name for at in members), tuple(names))

    return [unit(members) for members in sorted(map(sorted, nx.connected_components(joined)))]
