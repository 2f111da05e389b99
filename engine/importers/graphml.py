"""Reads GraphML. networkx's reader drops nested graphs and the defaults of keys that are for all elements."""

import contextlib
import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, fromstring

from streamplan.importers.attribute_names import EDGE_FIELDS, GRAPH_FIELDS, OP_FIELDS, meanings
from streamplan.importers.attributed_graph import AttributedGraph, Item
from streamplan.models.errors import InputError, listing, quote
from streamplan.models.limits import check_graph_size, check_nesting

_NUMBERS = {"int": int, "integer": int, "long": int, "float": float, "double": float}


class _Key(NamedTuple):
    name: str | None
    """None for a key that holds an editor's graphics."""
    type: str


def parse(text: str, duration_from: str | None = None) -> AttributedGraph:
    """Reads the file's graph, with its nested graphs flattened.

    A node that holds a graph and has no duration of its own is no op: an edge to it is an edge to each op inside.
    """
    try:
        root = fromstring(re.sub(r"^<\?xml[^>]*\?>", "", text.lstrip()))
    except (ParseError, ValueError) as error:
        raise InputError(f"this GraphML is truncated or damaged ({quote(error)[1:-1]}); save it again") from None
    if len(graphs := list(_children(root, "graph"))) != 1:
        raise InputError(f"this GraphML holds {len(graphs)} graphs; save one graph in each file")
    return _Reader(root, duration_from).read(graphs[0])


def _children(parent: Element, *tags: str) -> Iterator[Element]:
    return (child for child in parent if _tag(child) in tags)


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _required(element: Element, name: str) -> str:
    if (value := element.get(name)) is None:
        raise InputError(f"a GraphML <{_tag(element)}> has no {name}; give it one")
    return value


def _value(element: Element, key: _Key) -> object:
    text = "".join(element.itertext())
    if key.type in _NUMBERS:
        with contextlib.suppress(ValueError):
            return _NUMBERS[key.type](text)
    return text.strip()


class _Reader:
    def __init__(self, root: Element, duration_from: str | None) -> None:
        self._root, self._drawing = root, AttributedGraph()
        self._keys: dict[str, _Key] = {}
        self._defaults: dict[str, dict[str, object]] = {"graph": {}, "node": {}, "edge": {}, "all": {}}
        self._ops_of: dict[str, list[str]] = {}
        self._edges: list[Element] = []
        for element in _children(root, "key"):
            self._declare(element)
        self._shared = self._defaults.pop("all")
        self._duration_from = duration_from

    def _declare(self, element: Element) -> None:
        if (name := _required(element, "id")) in self._keys:
            raise InputError(f"two GraphML keys have the id {quote(name)}; give each its own")
        title = None if element.get("yfiles.type") else element.get("attr.name", name)
        key = self._keys[name] = _Key(title, element.get("attr.type", "string"))
        for default in _children(element, "default") if title is not None else ():
            self._defaults.get(element.get("for", "all"), {})[str(title)] = _value(default, key)

    def read(self, graph: Element) -> AttributedGraph:
        self._share_defaults()
        self._drawing.attributes = self._defaults["graph"] | self._data(self._root) | self._data(graph)
        self._add_graph(graph, "", 1)
        for edge in self._edges:
            self._add_edge(edge)
        return self._drawing

    def _share_defaults(self) -> None:
        """Gives the default of a key for all elements to those that have such a field, or else to the nodes."""
        on_nodes = meanings(self._shared, OP_FIELDS, duration_from=self._duration_from)
        on_edges, on_graph = meanings(self._shared, EDGE_FIELDS), meanings(self._shared, GRAPH_FIELDS)
        for name, value in self._shared.items():
            kinds = [kind for kind, read in (("edge", on_edges), ("graph", on_graph)) if name in read]
            for kind in [*kinds, "node"] if name in on_nodes or not kinds else kinds:
                self._defaults[kind].setdefault(name, value)

    def _data(self, element: Element) -> dict[str, object]:
        found: dict[str, object] = {}
        for data in _children(element, "data"):
            if (key := self._keys.get(name := _required(data, "key"))) is None:
                raise InputError(f"the GraphML key {quote(name)} is not declared; add a <key> with that id")
            if key.name is not None and found.setdefault(key.name, value := _value(data, key)) not in [value]:
                raise InputError(f"a GraphML <{_tag(element)}> has two values for {quote(key.name)}; keep one")
        return found

    def _add_graph(self, graph: Element, direction: str, depth: int) -> list[str]:
        """Adds a graph's nodes, keeps its edges until all nodes are known, and returns its ops."""
        check_nesting(depth)
        direction = graph.get("edgedefault", direction)
        ops: list[str] = []
        for child in _children(graph, "node", "edge", "hyperedge", "locator"):
            if _tag(child) == "node":
                ops += self._add_node(child, direction, depth)
            elif _tag(child) == "edge":
                _require_directed(child, direction)
                self._edges.append(child)
                ops += self._add_nested(child, direction, depth)
            elif _tag(child) == "hyperedge":
                ends = listing([end.get("node") for end in _children(child, "endpoint")])
                raise InputError(f"a hyperedge joins {ends}; replace it with edges, which say which op runs first")
            else:
                raise InputError("a GraphML <locator> points to another file; put its nodes in this one")
        return ops

    def _add_node(self, node: Element, direction: str, depth: int) -> list[str]:
        if (name := _required(node, "id")) in self._ops_of:
            raise InputError(f"two nodes have the id {quote(name)}; give each its own")
        if any(True for _ in _children(node, "locator")):
            raise InputError(f"node {quote(name)} has a <locator> that points to another file; put its nodes here")
        own = self._data(node)
        self._drawing.nodes[name], self._ops_of[name] = Item((name,), own, self._defaults["node"]), [name]
        check_graph_size(ops=len(self._drawing.nodes))
        if not (inside := self._add_nested(node, direction, depth)):
            return [name]
        read = meanings(own, OP_FIELDS, duration_from=self._duration_from)
        if any(meaning.field == "duration_us" for meaning in read.values()):
            return [name, *inside]
        del self._drawing.nodes[name]
        self._drawing.on_subgraphs |= dict.fromkeys(own)
        self._ops_of[name] = inside
        return inside

    def _add_nested(self, holder: Element, direction: str, depth: int) -> list[str]:
        ops: list[str] = []
        for graph in _children(holder, "graph"):
            self._drawing.on_subgraphs |= dict.fromkeys(self._data(graph))
            ops += self._add_graph(graph, direction, depth + 1)
        return ops

    def _add_edge(self, edge: Element) -> None:
        ends = _required(edge, "source"), _required(edge, "target")
        if (unknown := next((end for end in ends if end not in self._ops_of), None)) is not None:
            raise InputError(f"edge {listing(ends, ' -> ')} names the unknown node {quote(unknown)}; add that node")
        sources, targets = (self._ops_of[end] for end in ends)
        check_graph_size(edges=len(self._drawing.edges) + len(sources) * len(targets))
        own = self._data(edge)
        self._drawing.edges += (Item((a, b), own, self._defaults["edge"]) for a in sources for b in targets)


def _require_directed(edge: Element, direction: str) -> None:
    if edge.get("directed", str(direction.lower() == "directed")).lower() not in ("true", "1"):
        raise InputError(
            f"the edge {listing([edge.get('source'), edge.get('target')], ' -- ')} is undirected, so it does not say "
            'which op runs first; write edgedefault="directed" in <graph>, and directed="false" on no edge'
        )
