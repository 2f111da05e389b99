"""Turns a plan into the data that the generated PyTorch files hold, and assembles those files."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

from streamplan.analysis.launch_order import launch_order
from streamplan.models.costs import BANDWIDTH_POOL
from streamplan.models.errors import InputError, quote
from streamplan.models.graph import Graph
from streamplan.models.op import Op
from streamplan.models.plan import Plan

_POOLS = ("aic", "aiv")
_OWN_IMPORT = re.compile(r"^from streamplan\.(?:ex|im)porters\.pytorch\.\w+ import .*\n", re.MULTILINE)


def plan_data(graph: Graph, plan: Plan) -> dict[str, Any]:
    """Put a valid plan in the form that `program.py` describes. This needs no torch."""
    _refuse_other_graphs(graph)
    streams = [stream for stream in plan.streams if stream.ops]
    if len({stream.device for stream in streams}) > 1:
        raise InputError("the plan uses several devices, and a PyTorch export runs on one; solve with --devices 1")
    index = graph.index
    stream_of = {index[name]: at for at, stream in enumerate(streams) for name in stream.ops}
    waits, needs, sizes = defaultdict[int, set[int]](set), defaultdict[int, set[int]](set), dict[int, dict[str, int]]()
    for event in plan.events:
        waits[index[event.wait]].add(index[event.record])
    for dependency in graph.dependencies:
        needs[dependency.target].add(dependency.source)
    for edge in graph.edges:
        if edge.tensor is not None:
            sizes.setdefault(index[edge.target], {})[edge.tensor] = edge.size_bytes
    position = {at: place for place, at in enumerate(launch_order(graph, plan))}
    ops = [
        {
            "node": op.origin,
            "name": op.name,
            "type": op.type,
            "stream": stream_of[at],
            "waits": sorted(position[other] for other in waits[at]),
            "needs": sorted(position[other] for other in needs[at]),
            "bytes": sizes.get(at, {}),
            "limit": _limit(op, plan.core_limits.get(op.name, op.demand)),
        }
        for at in position
        for op in [graph.ops[at]]
    ]
    return {"name": graph.name, "streams": len(streams), "ops": ops}


def _refuse_other_graphs(graph: Graph) -> None:
    seen = set[str]()
    for op in graph.ops:
        if not (op.origin and op.origin.isidentifier() and "." in (op.type or "")) or op.origin in seen:
            raise InputError(
                f"op {quote(op.name)} is not a node of a PyTorch model; "
                "plan a .pt2 file, or the graph of streamplan.from_torch, with its ops as they are"
            )
        seen.add(op.origin)


def _limit(op: Op, demand: Mapping[str, int]) -> list[int] | None:
    """Return an op's core limit as [cube, vector], or None if it has none."""
    changed = {pool for pool in {*demand, *op.demand} if demand.get(pool, 0) != op.demand.get(pool, 0)}
    if not changed.isdisjoint(_POOLS):
        changed.discard(BANDWIDTH_POOL)  # An op on fewer cores draws less from memory by itself.
    if foreign := changed.difference(_POOLS):
        raise InputError(
            f"the plan limits pool {quote(min(foreign))} for op {quote(op.name)}, and PyTorch can limit only "
            "aic and aiv; solve with --no-core-limits"
        )
    return [demand.get(pool, 0) for pool in _POOLS] if changed else None


def generated(usage: str, modules: Sequence[str], data: Mapping[str, Any], entry: str) -> bytes:
    """Join `blocks.py`, these modules of ours and the plan in one file. Users' names stay in ASCII literals."""
    paths = [files("streamplan.importers.pytorch") / "blocks.py", *(files(__package__) / f"{n}.py" for n in modules)]
    sources = [path.read_text("utf-8") for path in paths]
    ops = "".join(f"        {op!a},\n" for op in data["ops"])
    head = "".join(f"    {key!a}: {value!a},\n" for key, value in data.items() if key != "ops")
    plan = f"PLAN = {{\n{head}    'ops': [\n{ops}    ],\n}}\n"
    return "\n\n".join([usage, *(_OWN_IMPORT.sub("", source) for source in sources), plan, entry]).encode()
