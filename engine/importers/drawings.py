"""Reads graphs that other tools wrote: Graphviz's DOT, GraphML, and networkx's node-link JSON."""

from streamplan.formats.json_text import parse_json
from streamplan.formats.text import decode_text
from streamplan.importers import dot, graphml
from streamplan.importers.attributed_graph import to_graph
from streamplan.importers.networkx_graphs import from_node_link
from streamplan.importers.source import AttributeSource, ReadOptions
from streamplan.models.graph import Graph


def read(data: bytes, where: str) -> AttributeSource:
    text = decode_text(data, where)

    def build(options: ReadOptions) -> Graph:
        if (start := text.lstrip()[:1]) == "<":
            drawing = graphml.parse(text, options.duration_from)
        else:
            drawing = from_node_link(parse_json(data, where)) if start == "{" else dot.parse(text)
        return to_graph(drawing, where, options)

    return AttributeSource(build)
