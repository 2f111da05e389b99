"""Turns nodes and edges with attributes, as DOT, GraphML and networkx hold them, into a graph."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from streamplan.formats.documents import reading, stem
from streamplan.formats.graph_json import GRAPH, graph_from_json, named_hardware
from streamplan.importers.attribute_names import EDGE_FIELDS, GRAPH_FIELDS, OP_FIELDS, Spellings
from streamplan.importers.attribute_values import squashed
from streamplan.importers.attributes import NO_ATTRIBUTES, Attributes, FieldReader, warn_ignored
from streamplan.importers.source import ReadOptions
from streamplan.models.errors import InputError, listing, quote
from streamplan.models.graph import Graph

# The attributes of Graphviz, Gephi, yEd and networkx for looks and layout. A node's or an edge's `weight` and `size`
# are left out, because task graphs keep their costs in them.
_ON_ANYTHING = """
    area arrowhead arrowsize arrowtail b class color colorscheme colour comment constraint decorate description dir
    distortion draw edgehref edgeid edgelabel edgetarget edgetooltip edgeurl fillcolor fixedsize fontcolor fontname
    fontsize g gradientangle hdraw headclip headhref headlabel headlp headport headtarget headtooltip headurl height
    hldraw href id image imagepos imagescale key label labelangle labeldistance labelfloat labelfontcolor
    labelfontname labelfontsize labelhref labeljust labelloc labeltarget labeltooltip labelurl layer ldraw len lhead
    lp ltail margin minlen nojustify ordering orientation pencolor penwidth peripheries pin pos position r rects
    regular root samehead sametail samplepoints shape shapefile shapetype showboxes sides skew sortv style tailclip
    tailhref taillabel taillp tailport tailtarget tailtooltip tailurl target tdraw tldraw tooltip url vertices width x
    xlabel xlp y z
"""
_ON_GRAPHS = """
    background bb beautify bgcolor center charset cluster clusterrank compound concentrate damping defaultdist dim
    dimen diredgeconstraints dpi epsilon esep fontnames fontpath forcelabels imagepath inputscale k labelscheme
    landscape layerlistsep layers layerselect layersep layout levels levelsgap lheight linelength lwidth maxiter
    mclimit mindist mode model newrank nodesep normalize notranslate nslimit nslimit1 oneblock outputorder overlap
    overlapscaling overlapshrink pack packmode pad page pagedir quadtree quantum rank rankdir ranksep ratio remincross
    repulsiveforce resolution rotate rotation scale searchsize sep size smoothing splines start stylesheet tbbalance
    truecolor viewport voromargin xdotversion
"""
_DRAWN = frozenset(_ON_ANYTHING.split())
_DRAWN_ON_GRAPHS = _DRAWN | frozenset(_ON_GRAPHS.split())


class Item(NamedTuple):
    """A node or an edge."""

    names: tuple[str, ...]
    """A node's name, or an edge's two ends."""
    own: dict[str, object]
    defaults: Attributes = NO_ATTRIBUTES


@dataclass
class AttributedGraph:
    """A directed graph whose attributes have not been interpreted yet."""

    name: str = ""
    attributes: dict[str, object] = field(default_factory=dict)
    nodes: dict[str, Item] = field(default_factory=dict)
    edges: list[Item] = field(default_factory=list)
    on_subgraphs: dict[str, None] = field(default_factory=dict)
    """The names of attributes that were set on subgraphs, which pass none on to their nodes."""
    is_text: bool = True


def to_graph(drawing: AttributedGraph, where: str, options: ReadOptions) -> Graph:
    """Reads every attribute that is a field of the graph file, and warns of the others unless they are only drawn."""
    with reading(where):
        top = FieldReader(
            list(drawing.attributes), GRAPH_FIELDS, options, is_text=drawing.is_text, is_drawn=_is_drawn_on_graphs
        )
        document = {"name": drawing.name or stem(where), **top.read(drawing.attributes)}
        if not options.pools and "hardware" in document:
            checked = GRAPH.validate({"ops": [], "hardware": document["hardware"]})
            hardware = named_hardware(checked["hardware"], options.preset)
            options = replace(options, pools=hardware.resources if hardware else ())
        nodes = _reader(drawing.nodes.values(), OP_FIELDS, options, drawing.is_text)
        edges = _reader(drawing.edges, EDGE_FIELDS, options, drawing.is_text)
        ops = [_fields(nodes, node) | {"name": name} for name, node in drawing.nodes.items()]
        if bare := next((op for op in ops if "duration_us" not in op), None):
            advice = nodes.missing_duration(_layers(drawing.nodes.values()), "attribute")
            raise InputError(f"node {quote(bare['name'])} has no duration; {advice}")
        links = [_fields(edges, edge) | {"from": edge.names[0], "to": edge.names[1]} for edge in drawing.edges]
    graph = graph_from_json(document | {"ops": ops, "edges": links}, where, options.preset)
    for reader, kind in ((nodes, "node"), (edges, "edge"), (top, "graph")):
        reader.warn(where, f"{kind} attribute")
    warn_ignored(where, "subgraph attribute", [name for name in drawing.on_subgraphs if not _is_drawn_on_graphs(name)])
    return graph


def _is_drawn(name: str) -> bool:
    return squashed(name) in _DRAWN


def _is_drawn_on_graphs(name: str) -> bool:
    return squashed(name) in _DRAWN_ON_GRAPHS


def _layers(items: Iterable[Item]) -> Sequence[Attributes]:
    """Lists the items' attributes, with defaults that many share only once."""
    return list({id(layer): layer for item in items for layer in (item.defaults, item.own) if layer}.values())


def _reader(items: Collection[Item], fields: Spellings, options: ReadOptions, is_text: bool) -> FieldReader:
    names = {name: None for layer in _layers(items) for name in layer}
    if "name" in names and all(item.own.get("name", item.names[0]) == item.names[0] for item in items):
        del names["name"]
    return FieldReader(names, fields, options, is_text=is_text, is_drawn=_is_drawn)


def _fields(reader: FieldReader, item: Item) -> dict[str, Any]:
    try:
        return reader.read(item.own, item.defaults) if item.own or item.defaults else {}
    except InputError as error:
        raise InputError(f"{'edge' if item.names[1:] else 'node'} {listing(item.names, ' -> ')}: {error}") from None
