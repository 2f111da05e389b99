"""Graphs that other tools wrote: Graphviz's DOT, and networkx's GraphML and node-link JSON."""

import re
import warnings
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx

from streamplan.formats.documents import stem
from streamplan.formats.json_text import parse_json
from streamplan.formats.networkx_graphs import from_networkx
from streamplan.formats.text import decode_text
from streamplan.importers import dot
from streamplan.importers.attributes import typed
from streamplan.importers.source import GivenSource
from streamplan.models.errors import InputError, quote
from streamplan.models.limits import check_nesting


def read(data: bytes, where: str) -> GivenSource:
    text = decode_text(data, where).lstrip()
    drawing = (
        _graphml(text) if text.startswith("<") else _node_link(data, where) if text.startswith("{") else dot.parse(text)
    )
    for name, attributes in drawing.nodes.items():
        try:
            attributes.update(typed(attributes))
        except InputError as error:
            raise InputError(f"node {quote(name)}: {error}") from None
    for *_, attributes in drawing.edges(data=True):
        attributes.update(typed({name: value for name, value in attributes.items() if name in ("bytes", "tensor")}))
    _check_depth([drawing.graph, *drawing.nodes.values(), *(attributes for *_, attributes in drawing.edges(data=True))])
    try:
        graph = from_networkx(drawing)
    except InputError as error:
        raise InputError(str(error).partition(": ")[2]) from None
    return GivenSource(graph if drawing.name else replace(graph, name=stem(where)))


def _check_depth(values: list[Any]) -> None:
    """An attribute may hold any JSON, also as text."""
    depth = 0
    while values := [value for value in values if isinstance(value, dict | list)]:
        check_nesting(depth := depth + 1)
        values = [inner for value in values for inner in (value.values() if isinstance(value, dict) else value)]


def _graphml(text: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            drawing = nx.parse_graphml(re.sub(r"^<\?xml[^>]*\?>", "", text))
    except (ParseError, nx.NetworkXError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"this GraphML is truncated or damaged ({quote(error)[1:-1]}); save it again") from None
    if isinstance(defaults := drawing.graph.get("node_default"), dict):
        for attributes in drawing.nodes.values():
            attributes.update(defaults | attributes)
    return drawing


def _node_link(data: bytes, where: str) -> Any:
    document = parse_json(data, where)
    if isinstance(document, dict) and not isinstance(document.get("graph", {}), dict):
        raise InputError('its "graph" is not an object; give the graph\'s attributes there, or leave it out')
    try:
        defaults = {"directed": True, "multigraph": False}
        return nx.node_link_graph(defaults | document, edges="links" if "links" in document else "edges")
    except (nx.NetworkXError, LookupError, TypeError, ValueError, AttributeError):
        raise InputError(
            'node-link JSON needs "nodes" with an "id", and "edges" with a "source" and a "target"'
        ) from None
