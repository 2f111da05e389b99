"""Groups the ops of each layer, so that mappers move a layer at a time."""

from collections import defaultdict
from dataclasses import replace

from streamplan.heuristics.mapping.layers import layer_names
from streamplan.models.errors import quote, warn
from streamplan.models.graph import Graph
from streamplan.transforms.names import UniqueNames


def group_layers(graph: Graph) -> Graph:
    """Give each op with no group that of its layer. If a layer's device pins disagree, the pinned ops stay out."""
    layers = layer_names([op.name for op in graph.ops])
    if not any(layers):
        warn(
            f"--group-layers finds no layer in {quote(graph.name)}, so ops are mapped one by one; "
            'name them by scope, as in "layers.3/attention/qk", or give them a "group"'
        )
        return graph
    members: dict[str, list[int]] = defaultdict(list)
    for at, (op, layer) in enumerate(zip(graph.ops, layers, strict=True)):
        if layer and op.group is None:
            members[layer].append(at)
    names, ops = UniqueNames(op.group for op in graph.ops if isinstance(op.group, str)), list(graph.ops)
    for layer, positions in members.items():
        group, pins = names.fresh(layer), {ops[at].device for at in positions} - {None}
        for at in positions:
            if len(pins) < 2 or ops[at].device is None:
                ops[at] = replace(ops[at], group=group)
    return replace(graph, ops=tuple(ops))
