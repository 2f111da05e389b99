"""Lists a model's nodes in topological order, with its own functions inlined at each call."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto

from streamplan.importers.onnx_model.protos import reads, subgraphs, weights_of
from streamplan.models.errors import InputError, listing, quote
from streamplan.models.limits import check_graph_size
from streamplan.models.topology import find_cycle, invert, lowest_first_order

Functions = Mapping[tuple[str, str, str], FunctionProto]
_MAX_CALL_DEPTH = 64


@dataclass(frozen=True, slots=True)
class FlatNode:
    """A node of the model after inlining, and where it came from."""

    proto: NodeProto
    label: str
    """Its name, or one made as ONNX Runtime makes it; within a function, after the call's label."""
    path: tuple[int, ...]
    """Its position in the file's node list, and then in the body of each function called."""
    index: int | None = None
    """Its position among the graph's nodes other than Constant."""
    function: str | None = None


def flatten(model: ModelProto) -> list[FlatNode]:
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    check_graph_size(ops=_size(model.graph.node, functions, {}, 0))
    flat_nodes: list[FlatNode] = []
    index = 0
    for at, node in enumerate(model.graph.node):
        constant = node.op_type == "Constant"
        flat = FlatNode(node, node.name or f"{node.op_type}_{index}", (at,), None if constant else index)
        flat_nodes.extend(_expand(flat, functions))
        index += not constant
    return _in_order(flat_nodes, model.graph)


def _size(nodes: Iterable[NodeProto], functions: Functions, known: dict[int, tuple[int, int]], depth: int) -> int:
    """Bound how many nodes these become. Functions that each call the next twice double that with each level."""
    total = 0
    for node in nodes if depth <= _MAX_CALL_DEPTH else ():  # `_expand` refuses what lies deeper.
        inner = sum(_size(graph.node, functions, known, depth + 1) for graph in subgraphs(node))
        if (function := functions.get((node.domain, node.op_type, node.overload))) is None:
            total += 1 + inner
            continue
        if id(function) not in known:
            known[id(function)] = 1, 0  # should it call itself
            defaults = (graph for one in function.attribute_proto for graph in (one.g, *one.graphs))
            body = [*function.node, *(one for graph in defaults for one in graph.node)]
            known[id(function)] = _size(body, functions, known, depth + 1), _references(body)
        size, references = known[id(function)]
        total += max(1, size) + inner * references
    return total


def _references(nodes: Iterable[NodeProto]) -> int:
    """Count the attributes that are copies of a caller's."""
    return sum(
        sum(bool(attribute.ref_attr_name) for attribute in node.attribute)
        + sum(_references(graph.node) for graph in subgraphs(node))
        for node in nodes
    )


def _expand(flat: FlatNode, functions: Functions) -> Iterator[FlatNode]:
    call = flat.proto
    if len(flat.path) > _MAX_CALL_DEPTH:
        raise InputError(f"the function {quote(flat.function)} calls itself; export the model again")
    function = functions.get((call.domain, call.op_type, call.overload))
    if function is None:
        for graph in subgraphs(call) if functions else ():
            inner = [FlatNode(node, flat.label, (*flat.path, at)) for at, node in enumerate(graph.node)]
            expanded = GraphProto(node=[part.proto for one in inner for part in _expand(one, functions)])
            del graph.node[:]
            graph.node.extend(expanded.node)
        yield flat
        return
    scope = ".".join(map(str, flat.path))
    bound = dict.fromkeys(["", *function.input], "") | dict(zip(function.input, call.input, strict=False))
    bound |= {formal: actual for formal, actual in zip(function.output, call.output, strict=False) if actual}
    given = {attribute.name: attribute for attribute in (*function.attribute_proto, *call.attribute)}
    for at, original in enumerate(function.node):
        node = NodeProto()
        node.CopyFrom(original)
        _bind(node, lambda name: bound.get(name, f"{call.op_type}@{scope}/{name}"), given)
        label = f"{flat.label}/{node.name or f'{node.op_type}_{at}'}"
        yield from _expand(FlatNode(node, label, (*flat.path, at), function=function.name), functions)


def _bind(node: NodeProto, rename: Callable[[str], str], given: Mapping[str, AttributeProto]) -> None:
    """Give a copy of a function's node the values and attributes of one call."""
    node.input[:] = [rename(name) for name in node.input]
    node.output[:] = [rename(name) for name in node.output]
    for graph in subgraphs(node):
        for value in (*graph.input, *graph.output, *graph.value_info):
            value.name = rename(value.name)
        for weight in graph.initializer:
            weight.name = rename(weight.name)
        for inner in graph.node:
            _bind(inner, rename, given)
    for at in reversed(range(len(node.attribute))):
        attribute = node.attribute[at]
        if attribute.ref_attr_name in given:
            name = attribute.name
            attribute.CopyFrom(given[attribute.ref_attr_name])
            attribute.name = name
        elif attribute.ref_attr_name:
            del node.attribute[at]


def _in_order(flat_nodes: Sequence[FlatNode], graph: GraphProto) -> list[FlatNode]:
    maker: dict[str, int] = {}
    for at, flat in enumerate(flat_nodes):
        for name in filter(None, flat.proto.output):
            if maker.setdefault(name, at) != at:
                both = listing([flat_nodes[maker[name]].label, flat.label], " and ")
                raise InputError(f"nodes {both} both write tensor {quote(name)}; give each output its own name")
    given = {*weights_of(graph), *(value.name for value in graph.input)}
    before = []
    for flat in flat_nodes:
        names = reads(flat.proto)
        for name in names:
            if name not in maker and name not in given:
                raise InputError(
                    f"node {quote(flat.label)} reads tensor {quote(name)}, which nothing makes; export the model again"
                )
        before.append([maker[name] for name in names if name in maker])
    order = lowest_first_order(before, invert(before))
    if len(order) < len(flat_nodes):
        cycle = listing([flat_nodes[at].label for at in find_cycle(before, order)], " -> ", 24)
        raise InputError(f"the model has a cycle, {cycle}; remove one of these edges")
    return [flat_nodes[at] for at in order]
