"""Exports the graph for Graphviz, coloured by the plan. Ops' fields are attributes, so it reads back as a graph."""

import json
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import Any

from streamplan.analysis.playback import Playback
from streamplan.exporters.request import ExportRequest
from streamplan.importers.attributes import op_attributes
from streamplan.models.errors import StreamplanWarning, listing
from streamplan.models.values import show_bytes, show_us
from streamplan.reporting.drawing import CRITICAL, EVENT, TRANSFER, fills, shown, summary

_KEY = "red: critical path; blue, hollow head: event; dashed: transfer"
_UNSPELLABLE = re.compile(r'(?<!\\)(\\\\)*\\("|\n|\Z)|^\\n\Z')
"""DOT has no escape for a backslash, so an odd run of them cannot stand before a quote, a line break or the end."""


def export(request: ExportRequest) -> bytes:
    playback = Playback(request.graph, request.hardware, request.plan)
    ids = _ids([op.name for op in request.graph.ops])
    title = _label(f"{shown(request.graph.name, 60)}: {summary(playback)}", _KEY)
    lines = [
        f"digraph {_quoted(request.graph.name)} {{",
        f'graph [label={title}, labelloc=t, fontname="sans-serif", newrank=true];',
        'node [shape=box, style="filled,rounded", fontname="sans-serif", fontsize=11, color="#4a5158"];',
        f'edge [fontname="sans-serif", fontsize=9, color="{TRANSFER}"];',
        *_nodes(playback, ids),
        *_clusters(playback, ids),
        *_edges(playback, ids),
    ]
    return ("\n  ".join(lines) + "\n}\n").encode()


def _spelled(text: str) -> str:
    """Return the text itself if a DOT string can hold it, or else with escapes that a reader will keep."""
    if not re.sub("[\n\t]", "", text).isprintable():
        text = shown(text, 10 * len(text))
    return text.replace("\\", "\\\\") if _UNSPELLABLE.search(text) else text


def _quoted(text: str) -> str:
    return '"' + _spelled(text).replace('"', '\\"') + '"'


def _label(*lines: str) -> str:
    """Quote lines as a label, in which Graphviz would act on backslashes and on HTML's entities."""
    return _quoted("\\n".join(line.replace("\\", "\\\\").replace("&", "&amp;") for line in lines))


def _ids(names: Sequence[str]) -> list[str]:
    ids, taken, changed = [], set(names), []
    for name in names:
        if (spelled := _spelled(name)) != name:
            while spelled in taken:
                spelled += "'"
            taken.add(spelled)
            changed.append(name)
        # With the default port written out, no reader takes a colon in the name for the start of one.
        ids.append(_quoted(spelled) + ":_" * (":" in name))
    if changed:
        message = f"DOT cannot spell {listing(changed, most=3)}, so a reader of the file gets such names with escapes"
        warnings.warn(message, StreamplanWarning, stacklevel=2)
    return ids


def _attributes(drawn: Mapping[str, str], fields: Iterable[tuple[str, Any]]) -> str:
    data = {
        name: _quoted(value if isinstance(value, str) else json.dumps(value).replace('\\"', "\\u0022"))
        for name, value in fields
    }
    return ", ".join(f"{name}={value}" for name, value in {**drawn, **data}.items())


def _nodes(playback: Playback, ids: Sequence[str]) -> Iterator[str]:
    """Yield a node for each op. An event with no edge goes in the label, since an arrow would read back as an edge."""
    graph, timeline, colours = playback.graph, playback.timeline, fills(playback)
    on_path = {step.task for step in playback.critical_path}
    edges = {(graph.index[edge.source], graph.index[edge.target]) for edge in graph.edges}
    waits: dict[int, list[str]] = defaultdict(list)
    for record, wait in playback.placement.events:
        if (record, wait) not in edges:
            waits[wait].append(f"waits for {shown(playback.name(record), 40)}")
    for at, op in enumerate(graph.ops):
        stream = playback.lanes[playback.lane_of[at]].title.rpartition(", ")[2]
        when = f"{stream}: {show_us(timeline.start_ns[at]).removesuffix(' us')} to {show_us(timeline.finish_ns[at])}"
        drawn = {"label": _label(shown(op.name, 80), when, *waits[at]), "fillcolor": f'"{colours[at]}"'}
        if at in on_path:
            drawn |= {"color": f'"{CRITICAL}"', "penwidth": "2.5"}
        fields = (item for item in op_attributes(op).items() if item[0] not in ("name", "meta", "work"))
        yield f"{ids[at]} [{_attributes(drawn, fields)}];"


def _clusters(playback: Playback, ids: Sequence[str]) -> Iterator[str]:
    streams = [lane for lane in playback.lanes if lane.target is None and playback.verdict.devices > 1]
    for device, lanes in groupby(streams, lambda lane: lane.device):
        yield f"subgraph cluster_{device} {{"
        yield f'  graph [label="device {device}", labeljust=l, style=rounded, color="#8a9199"];'
        yield from (f"  {ids[op]};" for lane in lanes for op in lane.tasks)
        yield "}"


def _edges(playback: Playback, ids: Sequence[str]) -> Iterator[str]:
    graph, device_of, events = playback.graph, playback.placement.device_of, set(playback.placement.events)
    hops = set(pairwise(step.task for step in playback.critical_path if step.task < len(graph.ops)))
    for edge in graph.edges:
        source, target = pair = graph.index[edge.source], graph.index[edge.target]
        drawn = {}
        if device_of[source] != device_of[target]:
            drawn = {"style": "dashed", "label": _label(f" {show_bytes(edge.size_bytes)}")}
        elif pair in events:
            drawn = {"color": f'"{EVENT}"', "arrowhead": "empty", "label": '" event"', "fontcolor": f'"{EVENT}"'}
        if pair in hops:
            drawn |= {"color": f'"{CRITICAL}"', "penwidth": "2.5"}
        fields = (("bytes", edge.size_bytes or None), ("tensor", edge.tensor), ("guessed", edge.guessed or None))
        attributes = _attributes(drawn, (field for field in fields if field[1] is not None))
        yield f"{ids[source]} -> {ids[target]}{f' [{attributes}]' if attributes else ''};"
