"""Joins a model's recorded steps into the kernels that a serving runtime launches, and makes them ops and edges."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from streamplan.costs.ops.products import product
from streamplan.costs.ops.tensors import Tensor
from streamplan.costs.ops.vectors import vector
from streamplan.importers.pytorch.steps import Step, Use
from streamplan.importers.source import checked_work
from streamplan.models.graph import Edge
from streamplan.models.op import Op

_PACKED = {"q_proj": ("qkv_proj", ("k_proj", "v_proj")), "gate_proj": ("gate_up_proj", ("up_proj",))}
Role = Literal["norm", "attention", "function", "other"]
"""What a module is. A `function`, such as an activation, has no weights, and its steps count as its parent's."""


@dataclass(frozen=True)
class Modules:
    roles: Mapping[str, Role]
    weight_bytes: Mapping[str, int]

    def owner(self, step: Step) -> str:
        return step.scope.rpartition(".")[0] if self.roles.get(step.scope) == "function" else step.scope


def kernels_of(steps: Sequence[Step], results: Collection[int | str], modules: Modules) -> list[Step]:
    """Fuse the vector steps of each module, after dropping those that the results do not need, such as masks."""
    steps = _needed(steps, results)
    groups = _groups(steps, modules)
    read = set(results)
    for group in groups:
        read.update(use.source for use in _outer_inputs(group))
    return [group[0] if len(group) == 1 else _fused(group, read, modules) for group in groups]


def _needed(steps: Sequence[Step], results: Collection[int | str]) -> list[Step]:
    wanted, kept = set(results), list[Step]()
    for step in reversed(steps):
        if step.work.kind != "none" and any(use.source in wanted for use in step.outputs):
            wanted.update(use.source for use in step.inputs)
            kept.append(step)
    return kept[::-1]


def _groups(steps: Sequence[Step], modules: Modules) -> list[list[Step]]:
    """Let each vector step take in its module's vector groups that it reads, and the one just before it.

    A group moves to the place of its last step, so it is closed once anything else has read it.
    """
    groups, group_of, still_open = dict[int, list[Step]](), dict[int | str, int](), dict[int, str]()
    for at, step in enumerate(steps):
        sources = {group_of[use.source] for use in step.inputs if use.source in group_of}
        members, owner = list[Step](), modules.owner(step)
        if step.work.kind == "vector" and not step.is_whole and step.type != "aten.embedding.default":
            for earlier in sorted(one for one in sources | {at - 1} if still_open.get(one) == owner):
                members += groups.pop(earlier)
                del still_open[earlier]
            still_open[at] = owner
        for source in sources:
            still_open.pop(source, None)
        groups[at] = [*members, step]
        group_of.update((use.source, at) for member in groups[at] for use in member.outputs)
    return list(groups.values())


def _outer_inputs(group: Sequence[Step]) -> list[Use]:
    """List what the group reads from outside, each part of a source once."""
    made, found = {use.source for step in group for use in step.outputs}, dict[int | str, dict[int, Use]]()
    for step in group:
        for use in (use for use in step.inputs if use.source not in made):
            tensor, picked = use.tensor, step.outputs[0].tensor
            if step.work.family == "gather" and picked.elements < tensor.elements:
                tensor = Tensor(picked.shape, tensor.dtype)
            parts = found.setdefault(use.source, {})
            if use.offset not in parts or tensor.touched_bytes > parts[use.offset].tensor.touched_bytes:
                parts[use.offset] = use._replace(tensor=tensor)
    return [use for parts in found.values() for use in _without_slices(list(parts.values()))]


def _without_slices(parts: list[Use]) -> list[Use]:
    """Keep only the largest part if the others may be slices of it, as the halves that a rotation swaps are."""
    largest = max(parts, key=lambda use: use.tensor.elements)
    return [largest] if largest.tensor.elements == largest.whole else parts


def _fused(group: Sequence[Step], read: Collection[int | str], modules: Modules) -> Step:
    owner, inputs = modules.owner(group[-1]), _outer_inputs(group)
    outputs = [use for step in group for use in step.outputs if use.source in read]
    role, families = modules.roles.get(owner), {step.work.family for step in group}
    if role == "norm" or "norm" in families:
        family = "norm"
    elif role == "attention" and {"elementwise", "copy"} <= families:
        family = "rotary"
    else:
        ranked = ("sort", "softmax", "reduce", "activation", "elementwise")
        family = next((one for one in ranked if one in families), group[-1].work.family or "elementwise")
    work = vector(family, [use.tensor for use in inputs], [use.tensor for use in outputs])
    overwrites = tuple(source for step in group for source in step.overwrites)
    return Step(owner, family, tuple(inputs), tuple(outputs), work, overwrites=overwrites)


def with_packed_products(kernels: Sequence[Step]) -> list[Step]:
    """Multiply by the matrices that a runtime loads side by side in one kernel, under the runtime's name for it."""
    place = {step.scope: at for at, step in enumerate(kernels) if step.type == "aten.linear.default"}
    packed = dict(enumerate(kernels))
    for scope in place:
        parent, _, own = scope.rpartition(".")
        name, others = _PACKED.get(own, ("", ()))
        places = sorted(place.get(f"{parent}.{one}", -1) for one in (own, *others))
        parts = [kernels[at] for at in places]
        if name and places[0] >= 0 and len({(one.inputs[0], one.inputs[1].tensor.dtype) for one in parts}) == 1:
            for at in places[1:]:
                del packed[at]
            packed[places[0]] = _side_by_side(f"{parent}.{name}", parts)
    return list(packed.values())


def _side_by_side(scope: str, parts: Sequence[Step]) -> Step:
    first, rows = parts[0], parts[0].inputs[0]
    weights = [use for part in parts for use in part.inputs[1:]]
    outputs = tuple(use for part in parts for use in part.outputs)
    batch, m, _, k = first.work.dims
    dims = batch, m, sum(part.work.dims[2] for part in parts), k
    work = product(dims, rows.tensor, weights[0].tensor, [use.tensor for use in (*weights[1:], *outputs)])
    return Step(scope, first.type, (rows, *weights), outputs, work)


def ops_of(kernels: Sequence[Step], modules: Modules) -> list[Op]:
    """Name each op as torch.export would: its module, then its operator with a running number."""
    ops, seen = list[Op](), Counter[str]()
    for step in kernels:
        kind = step.type.split(".")[1] if "." in step.type else step.type
        own = f"{kind}_{seen[kind]}" if seen[kind] else kind
        seen[kind] += 1
        name = f"{step.scope}/{own}" if step.scope else own
        weights = {use.source: modules.weight_bytes[use.source] for use in step.inputs if isinstance(use.source, str)}
        work = checked_work(step.work, name)
        ops.append(
            Op(
                name,
                0,
                type=step.type,
                weights=weights,
                state_bytes=step.state_bytes,
                timing="estimated",
                origin=own,
                work=work,
            )
        )
    return ops


def edges_of(kernels: Sequence[Step], names: Sequence[str]) -> Iterator[Edge]:
    """Yield the data edges, and those that keep a change in place after the readers of the old value."""
    makers, readers = dict[int | str, tuple[str, str, int]](), defaultdict[int | str, list[str]](list)
    for name, step in zip(names, kernels, strict=True):
        sizes = Counter[int | str]()
        for use in step.inputs:
            sizes[use.source] += use.tensor.size_bytes
        before = {makers[source][0] for source in sizes if source in makers}
        for source, size in sizes.items():
            if source in makers:
                maker, tensor, whole = makers[source]
                yield Edge(maker, name, min(size, whole), tensor if size >= whole else None)
        earlier = {reader for source in step.overwrites for reader in readers[source]}
        yield from (Edge(reader, name) for reader in sorted(earlier - before))
        for source in sizes:
            readers[source].append(name)
        for at, use in enumerate(step.outputs):
            makers[use.source] = name, name.rpartition("/")[2] + f":{at}" * bool(at), use.tensor.size_bytes
