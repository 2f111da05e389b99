"""Exports each stream's steps for a runtime of the user's own: as CSV if the output ends in `.csv`, else as JSON."""

from collections.abc import Iterator
from typing import Any

from streamplan.exporters.launches import EventRecord, EventWait, Launch, Receive, StreamProgram, StreamStep, programs
from streamplan.exporters.request import Exported, ExportRequest
from streamplan.formats.json_text import dump_json
from streamplan.formats.tables import dump_csv
from streamplan.models.graph import Graph
from streamplan.models.plan import Plan
from streamplan.models.values import to_us

COLUMNS = (
    "device",
    "stream",
    "step",
    "action",
    "op",
    "type",
    "core_limit",
    "event",
    "transfer",
    "peer",
    "shares",
    "bytes",
)


def export(request: ExportRequest) -> Exported:
    streams, transfers = programs(request.graph, request.plan), list(_transfers(request.graph, request.plan))
    if request.output.name.lower().endswith((".csv", ".csv.gz")):
        rows = (row for program in streams for row in _rows(request.graph, program, transfers))
        return dump_csv(COLUMNS, rows).encode()
    return dump_json(
        {
            "format": "streamplan.launch-list/1",
            "graph": request.graph.name,
            "graph_hash": request.graph.digest,
            "hardware": request.hardware.name,
            "simulated_makespan_us": to_us(request.verdict.makespan_ns),
            "streams": [
                {
                    "device": one.device,
                    "stream": one.stream,
                    "steps": [_step(request.graph, step) for step in one.steps],
                }
                for one in streams
            ],
            "transfers": transfers,
        }
    )


def _step(graph: Graph, step: StreamStep) -> dict[str, Any]:
    if isinstance(step, Launch):
        kind = graph.ops[graph.index[step.op]].type
        limit = {} if step.core_limit is None else {"core_limit": dict(step.core_limit)}
        return {"action": "launch", "op": step.op} | ({"type": kind} if kind else {}) | limit
    if isinstance(step, EventWait | EventRecord):
        return {"action": "wait" if isinstance(step, EventWait) else "record", "event": step.event}
    if isinstance(step, Receive):
        return {"action": "receive", "transfer": step.transfer, "peer": step.peer}
    return {"action": "send", "transfer": step.transfer, "peer": step.peer, "shares": step.shares}


def _transfers(graph: Graph, plan: Plan) -> Iterator[dict[str, Any]]:
    payloads: dict[tuple[str, str], dict[object, dict[str, Any]]] = {
        pair: {} for t in plan.transfers for pair in t.edges
    }
    for at, edge in enumerate(graph.edges):
        if (found := payloads.get((edge.source, edge.target))) is not None:
            key = at if edge.tensor is None else (edge.source, edge.tensor)
            found[key] = {"op": edge.source, "tensor": edge.tensor, "bytes": edge.size_bytes}
    for number, transfer in enumerate(plan.transfers):
        carried = list({key: one for pair in transfer.edges for key, one in payloads[pair].items()}.values())
        yield {
            "transfer": number,
            "from": transfer.source,
            "to": transfer.target,
            "bytes": sum(one["bytes"] for one in carried),
            "payloads": carried,
            "edges": [list(pair) for pair in transfer.edges],
        }


def _rows(graph: Graph, program: StreamProgram, transfers: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for number, step in enumerate(program.steps):
        row = {"device": program.device, "stream": program.stream, "step": number} | _step(graph, step)
        if isinstance(step, Launch) and step.core_limit is not None:
            row["core_limit"] = " ".join(f"{pool}={units}" for pool, units in step.core_limit.items()) or "none"
        if "transfer" in row:
            row["bytes"] = transfers[row["transfer"]]["bytes"]
        yield row
