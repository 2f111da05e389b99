"""Finds the streams that GE gave a dump's nodes, and the nodes that it gives none."""

from collections.abc import Collection, Sequence

from streamplan.importers.ge.nodes import GeNode
from streamplan.importers.ge.work import is_local

NO_STREAM = -1
_LOGICAL = "_logic_stream_id"
"""GE writes it on each node that has a stream, before it splits long streams and turns every -1 into 0."""


def label_of(node: GeNode) -> str | None:
    label = node.attributes.get("_user_stream_label") or node.attributes.get("_stream_label")
    return str(label) if label else None


def streamless_nodes(nodes: Sequence[GeNode], folded: Collection[str]) -> set[str]:
    """Return the names of the nodes whose stream is -1, or will be. `folded` are those that will become constants.

    Where the dump does not say, GE's rule decides: an unlabelled node of its local engine that follows only such nodes.
    """
    has_logical = any(_LOGICAL in node.attributes for node in nodes)
    stated = {node.name for node in nodes if node.stream_id == NO_STREAM}
    if not has_logical and 0 < len(stated) < len(nodes):
        return stated
    found: set[str] = set()
    for node in nodes:
        if has_logical:
            qualifies = _LOGICAL not in node.attributes and node.type != "StreamActive"
        else:
            qualifies = (is_local(node) or node.name in folded) and not label_of(node) and not node.subgraphs
        if qualifies and node.stream_id <= 0 and all(producer in found for producer, _ in node.inputs if producer):
            found.add(node.name)
    return found


def logical_streams(nodes: Sequence[GeNode]) -> dict[str, int]:
    """Return each node's stream as it was assigned, so that the pieces of a stream that GE split are one again."""
    whole = {node.stream_id: own for node in nodes if isinstance(own := node.attributes.get(_LOGICAL), int)}
    return {node.name: whole.get(node.stream_id, node.stream_id) for node in nodes}
