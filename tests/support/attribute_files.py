"""Writes the same nodes and edges as a table, DOT, GraphML, node-link JSON or a networkx graph, and reads them."""

import csv
import io
import json
import warnings
from xml.sax.saxutils import escape, quoteattr

import networkx as nx

import streamplan


def _text(value):
    return value if isinstance(value, str) else json.dumps(value)


def _table(nodes, edges, separator):
    titles = list({name: None for attributes in nodes.values() for name in attributes})
    edge_titles = list({name: None for *_, attributes in edges for name in attributes})
    writer = csv.writer(out := io.StringIO(), delimiter=separator)
    writer.writerow(["name", "predecessors", *titles, *edge_titles])
    for name, attributes in nodes.items():
        into = [edge for edge in edges if edge[1] == name]
        payloads = [";".join(_text(edge[2].get(title, "-")) for edge in into) for title in edge_titles]
        cells = [_text(attributes.get(title, "")) for title in titles]
        writer.writerow([name, ";".join(edge[0] for edge in into), *cells, *payloads])
    return out.getvalue()


def _dot(nodes, edges):
    def listed(attributes):
        quoted = {name: _text(value).replace('"', '\\"') for name, value in attributes.items()}
        return ", ".join(f'"{name}"="{value}"' for name, value in quoted.items())

    lines = [f'"{name}" [{listed(attributes)}]' for name, attributes in nodes.items()]
    lines += [f'"{source}" -> "{target}" [{listed(attributes)}]' for source, target, attributes in edges]
    return "digraph {\n" + "\n".join(lines) + "\n}"


def _graphml(nodes, edges):
    def data(attributes):
        return "".join(f"<data key={quoteattr(name)}>{escape(_text(v))}</data>" for name, v in attributes.items())

    names = {name: None for attributes in [*nodes.values(), *(edge[2] for edge in edges)] for name in attributes}
    keys = "".join(f"<key id={quoteattr(name)} attr.name={quoteattr(name)}/>" for name in names)
    body = "".join(f'<node id="{name}">{data(attributes)}</node>' for name, attributes in nodes.items())
    body += "".join(f'<edge source="{a}" target="{b}">{data(attributes)}</edge>' for a, b, attributes in edges)
    return f'<graphml>{keys}<graph edgedefault="directed">{body}</graph></graphml>'


def _networkx(nodes, edges):
    graph = nx.MultiDiGraph()
    graph.add_nodes_from(nodes.items())
    graph.add_edges_from(edges)
    return graph


WRITERS = {
    "csv": lambda nodes, edges: _table(nodes, edges, ","),
    "tsv": lambda nodes, edges: _table(nodes, edges, "\t"),
    "dot": _dot,
    "graphml": _graphml,
    "node-link": lambda nodes, edges: json.dumps(nx.node_link_data(_networkx(nodes, edges), edges="edges")),
    "networkx": _networkx,
}


def read_noting(folder, content, **options):
    """Returns the graph of a file's text or of a networkx graph, and the warnings that reading it gave."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", streamplan.StreamplanWarning)
        if isinstance(content, str):
            (folder / "g").write_text(content, encoding="utf-8", newline="")
            graph = streamplan.load_graph(folder / "g", **options)
        else:
            graph = streamplan.from_networkx(content, **options)
    return graph, [str(note.message) for note in caught if note.category is streamplan.StreamplanWarning]
