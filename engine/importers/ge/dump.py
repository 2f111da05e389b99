"""Turns a GE dump into a graph, with the work, weights and stream label of each node."""

import re
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from streamplan.formats.json_text import parse_json
from streamplan.importers.fusion import with_fused_kernels
from streamplan.importers.ge import model
from streamplan.importers.ge.flatten import flatten
from streamplan.importers.ge.nodes import CONTROL, Dump, GeNode, text_of
from streamplan.importers.ge.stages import stage_of
from streamplan.importers.ge.streams import label_of, streamless_nodes
from streamplan.importers.ge.work import SOURCES, is_collective, is_weight, work_of
from streamplan.importers.source import WholeSource, checked_work
from streamplan.models.costs import Work
from streamplan.models.errors import InputError, quote, warn
from streamplan.models.ge_stages import BUILD, DYNAMIC, is_at_stream_pass
from streamplan.models.graph import Edge, Graph
from streamplan.models.limits import MAX_WHOLE, check_nesting
from streamplan.models.op import Op

OPEN = "open"
"""The name under which `--dim` sets every open dimension: a dump does not name them."""


def read(data: bytes, where: str) -> "GeDump":
    if data.startswith(b"IMOD"):
        flags = shlex.join([f"--om={where}", f"--json={where}.json"])
        raise InputError(f"this is a compiled Ascend model; turn it into JSON and give that: atc --mode=1 {flags}")
    text = text_of(data, where)
    if re.match(r"\s*\{", text):
        dump, chip = model.parse_atc_json(parse_json(data, where))
        return GeDump(dump, where, BUILD, chip)
    if re.search(r'\bop_type\s*:\s*"ge:|\bproducer_name\s*:\s*"GE"', text):
        from streamplan.importers.ge import onnx_text

        return GeDump(onnx_text.parse(text), where)
    return GeDump(model.parse(text), where)


class GeDump(WholeSource):
    def __init__(self, dump: Dump, where: str, stage: str | None = None, chip: str | None = None) -> None:
        self.dump, self.where, self.chip = dump, where, chip
        self.flat = flatten(dump, where)
        self.stage = stage or stage_of(dump, where)
        self.is_compiled = is_at_stream_pass(self.stage) or any(node.stream_id > 0 for node in self.flat.nodes)
        self.is_open = any(
            size < 0 for node in self.flat.nodes for tensor in node.output_descriptors for size in tensor.shape
        )

    def build(self, dims: Mapping[str, int]) -> Graph:
        nodes, open_size = {node.name: node for node in self.flat.nodes}, self._open_size(dims)
        folded = set() if self.is_compiled else _folded(self.flat.nodes)
        streamless = streamless_nodes(self.flat.nodes, folded)
        bodies: dict[str, Work] = {}
        edges, ops, scopes = [], [], defaultdict(list)
        for node in self.flat.nodes:
            inputs = [(nodes[producer], port) for producer, port in dict.fromkeys(node.inputs) if producer]
            edges += [_edge(producer, port, node, open_size) for producer, port in inputs]
            data = [producer for producer, port in inputs if port != CONTROL]
            folds = node.name in folded
            work = Work("none") if folds else self._work(node, open_size, bodies)
            weights = {one.name: _size(one, 0, open_size) for one in data if one.name in folded or is_weight(one)}
            is_input = node.name in streamless and node.type in SOURCES and not is_weight(node) and not inputs
            ops.append(
                Op(
                    node.name,
                    0,
                    type=node.type,
                    stream=None if node.type in SOURCES or node.name in streamless else label_of(node),
                    weights={} if folds else weights,
                    state_bytes=min(_size(node, 0, open_size), MAX_WHOLE) if is_input else 0,
                    collective=is_collective(node),
                    streamless=node.name in streamless,
                    timing="estimated",
                    origin=self.flat.origins[node.name],
                    work=checked_work(work, node.name),
                )
            )
            if isinstance(scope := node.attributes.get("fusion_scope"), int) and scope > 0:
                scopes[scope].append(node.name)
        stage = self.stage + DYNAMIC * self.is_open
        graph = Graph(tuple(ops), tuple(edges), name=next(iter(self.dump)) or "graph", ge_stage=stage)
        return with_fused_kernels(graph, [names for names in scopes.values() if len(names) > 1])

    def _open_size(self, dims: Mapping[str, int]) -> int:
        is_open = self.is_open
        for name in dims:
            if name != OPEN or not is_open:
                fix = f"a dump does not name them, so write --dim {OPEN}={dims[name]}" if is_open else "leave it out"
                raise InputError(f"it has no open dimension {quote(name)}; {fix}")
        if is_open and not dims:
            warn(f"{self.where}: it has open dimensions, which count as 1 in estimates; set them with --dim {OPEN}=N")
        return dims.get(OPEN, 1)

    def _work(self, node: GeNode, open_size: int, known: dict[str, Work], depth: int = 0) -> Work:
        """Estimate a node's work. A branch counts as its heaviest arm, and a loop as one iteration."""
        if not node.subgraphs:
            return work_of(node, open_size)
        check_nesting(depth)
        for name in (name for name in node.subgraphs if name not in known):
            known[name] = Work("none")  # should it call itself
            known[name] = Work.total([self._work(one, open_size, known, depth + 1) for one in self.dump.get(name, ())])
        bodies = [replace(known[name], cores=None) for name in node.subgraphs]
        return (
            Work.total(bodies) if "While" in node.type else max(bodies, key=lambda work: work.flops + work.moved_bytes)
        )


def _folded(nodes: Sequence[GeNode]) -> set[str]:
    """Return the nodes that depend on constants alone, which GE will compute as it compiles. A variable may change."""
    constant = {node.name for node in nodes if is_weight(node) and node.type != "Variable"}
    folded = set()
    for node in nodes:
        data = [producer for producer, port in node.inputs if producer and port != CONTROL]
        if (
            data
            and constant.issuperset(data)
            and not re.search("Random|DropOut", node.type)
            and not is_collective(node)
        ):
            constant.add(node.name)
            folded.add(node.name)
    return folded


def _size(node: GeNode, port: int, open_size: int) -> int:
    return node.output_descriptors[port].size_bytes(open_size) if 0 <= port < len(node.output_descriptors) else 0


def _edge(producer: GeNode, port: int, node: GeNode, open_size: int) -> Edge:
    if port == CONTROL:
        return Edge(producer.name, node.name)
    return Edge(producer.name, node.name, _size(producer, port, open_size), f"{producer.name}:{port}")
