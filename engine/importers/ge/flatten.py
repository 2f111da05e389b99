"""Inlines the calls of a dump's root graph, and takes GE's own events out of it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

from streamplan.importers.ge.nodes import CONTROL, Dump, GeNode
from streamplan.models.errors import InputError, listing, quote, warn
from streamplan.models.limits import check_graph_size, check_nesting

_SENDS, _RECEIVES = ("Send", "SendNotify"), ("Recv", "RecvNotify")


@dataclass
class Flat:
    nodes: list[GeNode] = field(default_factory=list)
    origins: dict[str, str] = field(default_factory=dict)
    events: list[tuple[str, str]] = field(default_factory=list)
    """(the node that records, the node that waits)"""
    edges: int = 0


def flatten(dump: Dump, where: str) -> Flat:
    """Inline each `PartitionedCall`, whose nodes are planned like any other. A branch or a loop stays one op."""
    flat, root = Flat(), next(iter(dump))
    _inline(dump, root, None, flat, {root})
    used = {root, *(name for nodes in dump.values() for node in nodes for name in node.subgraphs)}
    if unused := [name for name in dump if name not in used]:
        warn(f"{where}: no node calls {listing(unused, most=4)}, so only {quote(root)} and what it calls is planned")
    _lift_events(flat)
    return flat


def _inline(dump: Dump, graph: str, call: GeNode | None, flat: Flat, entered: set[str], depth: int = 0) -> list[str]:
    """Add the graph's nodes, and return the names of those that nothing in it reads."""
    check_nesting(depth)
    nodes = dump[graph]
    data = [edge for edge in call.inputs if edge[1] != CONTROL] if call else []
    control = [edge for edge in call.inputs if edge[1] == CONTROL] if call else []
    name = {node.name: f"{graph}/{node.name}" if node.name in flat.origins else node.name for node in nodes}
    if len(name) < len(nodes):
        twice = Counter(node.name for node in nodes).most_common(1)[0][0]
        raise InputError(f"two nodes of {quote(graph)} are named {quote(twice)}; dump a later stage")
    flat.origins.update((name[node.name], f"{graph}: {node.name}") for node in nodes)
    for node in nodes:
        if unknown := [producer for producer, _ in node.inputs if producer and producer not in name]:
            raise InputError(
                f"node {quote(node.name)} reads {quote(unknown[0])}, which is not in the dump; copy it again"
            )
        inputs = [(name.get(producer, ""), port) for producer, port in node.inputs]
        if call and not any(producer for producer, _ in inputs):
            inputs = _from_caller(node, data, control)
        flat.edges += len(inputs)
        check_graph_size(len(flat.nodes), flat.edges)
        node = replace(node, name=name[node.name], inputs=inputs)
        if node.type == "PartitionedCall":
            for inner in (inner for inner in node.subgraphs if inner in dump and inner not in entered):
                entered.add(inner)
                ends = _inline(dump, inner, node, flat, entered, depth + 1)
                node = replace(node, inputs=[*node.inputs, *((end, CONTROL) for end in ends)], subgraphs=())
        flat.nodes.append(node)
    read = {producer for node in nodes for producer, _ in node.inputs}
    return [name[node.name] for node in nodes if node.name not in read]


def _from_caller(node: GeNode, data: list[tuple[str, int]], control: list[tuple[str, int]]) -> list[tuple[str, int]]:
    """Return the inputs that a source node of a subgraph takes from the call.

    A `Data` node stands for one of the call's inputs. Any source waits for the call's control edges.
    """
    index = node.attributes.get("_parent_node_index")
    if node.type != "Data":
        return control
    return [*(data[index : index + 1] if isinstance(index, int) else data), *control]


def _lift_events(flat: Flat) -> None:
    """Replace `Send` and `Recv` nodes by events.

    A `Send` follows the node that records, and a `Recv` with its id precedes the node that waits.
    """
    sync = {node.name: node for node in flat.nodes if node.type in (*_SENDS, *_RECEIVES)}

    def key(node: GeNode) -> tuple[bool, str]:
        return "Notify" in node.type, str(node.attributes.get("event_id", node.attributes.get("notify_id", 0)))

    recorded: dict[tuple[bool, str], list[str]] = defaultdict(list)
    for node in sync.values():
        if node.type in _SENDS:
            recorded[key(node)] += [producer for producer, _ in node.inputs if producer and producer not in sync]
    kept = []
    for node in flat.nodes:
        if node.name not in sync:
            waits = [
                sync[producer] for producer, _ in node.inputs if producer in sync and sync[producer].type in _RECEIVES
            ]
            check_graph_size(edges=len(flat.events) + sum(len(recorded[key(wait)]) for wait in waits))
            flat.events += [(record, node.name) for wait in waits for record in recorded[key(wait)]]
            kept.append(replace(node, inputs=[edge for edge in node.inputs if edge[0] not in sync]))
    flat.nodes = kept
