"""Finds the modules of a PyTorch model from its ops' names, and which of them Accelerate needs on one device."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from streamplan.heuristics.mapping.layers import layer_names
from streamplan.models.graph import Graph
from streamplan.models.op import Op


@dataclass(frozen=True, slots=True)
class ModuleNotes:
    """What the PyTorch readers keep in a graph's `meta`, because ops and edges do not show it."""

    tensors: Mapping[str, str]
    """Every parameter and buffer, read or not, with the name that it has among the ops' weights."""
    no_split: frozenset[str]
    """The modules that the model wants on one device."""
    input_readers: frozenset[str]
    """The ops that read an input of the model."""

    @classmethod
    def of(cls, graph: Graph) -> "ModuleNotes | None":
        notes = graph.meta.get("modules") if isinstance(graph.meta, dict) else None
        if not isinstance(notes, dict):
            return None
        tensors, no_split, readers = (notes.get(key) for key in ("tensors", "no_split", "input_readers"))
        if not (isinstance(tensors, dict) and isinstance(no_split, list) and isinstance(readers, list)):
            return None
        names = {str(name): str(weight) for name, weight in tensors.items()}
        return cls(names, frozenset(map(str, no_split)), frozenset(map(str, readers)))


def scope_of(op: Op) -> str:
    return op.name.rpartition("/")[0]


def paths_to(name: str) -> list[str]:
    """List the modules from the outermost down to `name`: `a.b` gives `a` and `a.b`."""
    return list(accumulate(name.split("."), "{}.{}".format)) if name else []


def outer_modules(ops: Sequence[Op], no_split: frozenset[str] = frozenset()) -> list[str | None]:
    """Give each op its layer, or else its outermost module that holds no layer, if that module has weights.

    The other ops get None. They are glue: no module that is placed contains them.
    """
    layers, scopes = layer_names([op.name for op in ops]), [scope_of(op) for op in ops]
    containers = {path for layer in set(layers) if layer for path in paths_to(layer)[:-1]}
    around = [set(paths_to(scope)) for scope in {scope for op, scope in zip(ops, scopes, strict=True) if op.weights}]
    if len(around) > 1 and not containers:  # One child wraps the whole model.
        containers = set.intersection(*around)
    outer = {
        scope: next((path for path in paths_to(scope) if path in no_split or path not in containers), None)
        for scope in set(scopes)
    }
    weighted = {outer[scope] for op, scope in zip(ops, scopes, strict=True) if op.weights}
    return [outer[scope] if outer[scope] in weighted else None for scope in scopes]


def on_one_device(
    ops: Sequence[Op], before: Sequence[Sequence[int]], modules: Sequence[str | None], notes: ModuleNotes
) -> Iterator[tuple[int, int]]:
    """Yield pairs of ops that share a device under Accelerate. `before` has the ops whose tensors each one reads.

    Accelerate moves the inputs of the modules in its map, and nothing else. So glue runs where its operands are, and
    they must all be in one place. The model's inputs, and weights that glue reads, are on the first op's device.
    """
    first: dict[tuple[str, str], int] = {}
    from_nothing: set[int] = set()
    for at, (op, module) in enumerate(zip(ops, modules, strict=True)):
        yield from ((first.setdefault(("weight", weight), at), at) for weight in op.weights)
        if module is not None:
            yield first.setdefault(("module", module), at), at
            continue
        yield from ((other, at) for other in before[at])
        if op.weights or op.name in notes.input_readers:
            yield 0, at
        elif from_nothing.issuperset(before[at]):
            from_nothing.add(at)
    # Glue that makes a tensor from nothing, such as `arange`, makes it on the first device unless other glue reads it.
    read_by_glue = {other for at, module in enumerate(modules) if module is None for other in before[at]}
    yield from ((0, at) for at in sorted(from_nothing - read_by_glue))
    yield from ((0, at) for at in [at for at, module in enumerate(modules) if module][:1])
