"""Converts graphs to and from networkx, and reads its node-link JSON."""

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from streamplan.formats.constraints_json import constraints_to_json
from streamplan.formats.documents import present
from streamplan.formats.hardware_json import hardware_to_json
from streamplan.importers.attribute_values import check_depth
from streamplan.importers.attributed_graph import AttributedGraph, Item, to_graph
from streamplan.importers.attributes import op_attributes
from streamplan.importers.source import ReadOptions
from streamplan.models.errors import InputError, quote
from streamplan.models.graph import Graph

if TYPE_CHECKING:
    import networkx as nx

_WHERE = "networkx graph"
_DEFAULTS = "node_default", "edge_default"
"""Where networkx keeps the defaults of a GraphML file."""


def to_networkx(graph: Graph) -> "nx.DiGraph[str]":
    """Convert a graph to a DiGraph keyed by op name, or to a MultiDiGraph if two edges join the same ops.

    Each edge's `position` is its place in `graph.edges`, which networkx would otherwise forget.
    """
    import networkx as nx

    parallel = len({(edge.source, edge.target) for edge in graph.edges}) < len(graph.edges)
    result: nx.DiGraph[str] = nx.MultiDiGraph() if parallel else nx.DiGraph()
    hardware = graph.hardware and hardware_to_json(graph.hardware)
    origin = {"measured_on": graph.measured_on, "ge_stage": graph.ge_stage}
    result.graph.update(present({"constraints": constraints_to_json(graph.constraints) or None}))
    result.graph.update(present({"name": graph.name, "hardware": hardware, **origin, "meta": graph.meta}))
    result.add_nodes_from((fields.pop("name"), fields) for fields in map(op_attributes, graph.ops))
    for at, edge in enumerate(graph.edges):
        fields = present({"bytes": edge.size_bytes, "tensor": edge.tensor, "guessed": edge.guessed or None})
        fields["position"] = at
        result.add_edge(edge.source, edge.target, **fields)
    return result


def from_networkx(nx_graph: "nx.DiGraph[Any]", *, duration_from: str | None = None) -> Graph:
    """Makes an op named `str(node)` of each node. A warning names the attributes that are no field of the graph file.

    A node needs `duration_us`, or the attribute that `duration_from` names.
    """
    if not hasattr(nx_graph, "is_directed") or not nx_graph.is_directed():
        raise InputError(f"{_WHERE}: a {type(nx_graph).__name__} has no directed edges; give a networkx DiGraph")
    drawing = _attributed(nx_graph)
    drawing.name = drawing.name or "graph"
    return to_graph(drawing, _WHERE, ReadOptions(duration_from))


def from_node_link(document: Any) -> AttributedGraph:
    """Reads what `networkx.node_link_data` writes."""
    import networkx as nx

    check_depth(document)
    if isinstance(document, dict) and not isinstance(document.get("graph", {}), dict):
        raise InputError('its "graph" is not an object; give the graph\'s attributes there, or leave it out')
    try:
        defaults = {"directed": True, "multigraph": True}
        edges = "links" if "links" in document else "edges"
        nx_graph = nx.node_link_graph(defaults | document, edges=edges)
        ids = Counter(str(node["id"]) for node in document["nodes"] if "id" in node)
    except (nx.NetworkXError, LookupError, TypeError, ValueError, AttributeError):
        raise InputError(
            'node-link JSON needs "nodes" with an "id", and "edges" with a "source" and a "target"'
        ) from None
    if not nx_graph.is_directed():
        raise InputError('the graph is undirected, so it does not say which op runs first; set "directed" to true')
    if twice := [name for name, count in ids.items() if count > 1]:
        raise InputError(f"two nodes have the id {quote(twice[0])}; give each its own")
    beside = {key: value for key, value in document.items() if key not in (*defaults, "graph", "nodes", edges)}
    nx_graph.graph = beside | nx_graph.graph
    return _attributed(nx_graph)


def _attributed(nx_graph: "nx.Graph[Any]") -> AttributedGraph:
    attributes = _attributes(nx_graph.graph)
    given = (attributes.pop(name, None) for name in _DEFAULTS)
    on_nodes, on_edges = (_attributes(defaults) if isinstance(defaults, Mapping) else {} for defaults in given)
    drawing = AttributedGraph(str(attributes.pop("name", None) or ""), attributes, is_text=False)
    for node, data in nx_graph.nodes.items():
        if (name := str(node)) in drawing.nodes:
            raise InputError(f"two ops are named {quote(name)}; give each op its own name")
        drawing.nodes[name] = Item((name,), _attributes(data), on_nodes)
    edges = list(nx_graph.edges(data=True))
    if all(isinstance(data.get("position"), int) for _, _, data in edges):
        edges.sort(key=lambda edge: edge[2]["position"])
    drawing.edges = [Item((str(a), str(b)), _attributes(data), on_edges) for a, b, data in edges]
    return drawing


def _attributes(data: Mapping[Any, Any]) -> dict[str, object]:
    return {str(name): value if name == "meta" else _plain(value) for name, value in data.items()}


def _plain(value: Any, levels: int = 6) -> Any:
    """Converts tuples and numpy's values. None of our fields has more levels, so what lies deeper is left as it is."""
    if levels and isinstance(value, Mapping):
        return {_plain(key, 0): _plain(inner, levels - 1) for key, inner in value.items()}
    if levels and isinstance(value, list | tuple):
        return [_plain(inner, levels - 1) for inner in value]
    return value.tolist() if hasattr(value, "tolist") else value
