"""Reads and writes the plan file. Reading checks only its shape; the checker decides whether the plan is valid."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal, NotRequired, Required

from pydantic import with_config
from typing_extensions import TypedDict

from streamplan.formats.documents import Format, present, reading
from streamplan.formats.fields import CLOSED, Items, Natural, Pair, Positive, Whole
from streamplan.formats.hardware_json import HardwareJson, build_hardware, hardware_to_json
from streamplan.formats.result_json import result_from_json, result_to_json
from streamplan.models.compilation import Fusions, Precision
from streamplan.models.layout import Layout
from streamplan.models.limits import MAX_DEVICES
from streamplan.models.plan import Event, Plan, ReadWith, Stream, Transfer
from streamplan.models.request import Capacity, Objective, Order, Request
from streamplan.models.values import count


@with_config(CLOSED)
class StreamJson(TypedDict):
    """Ops that run one after another, in this order."""

    device: NotRequired[Whole]
    ops: Items[str]


@with_config(CLOSED)
class EventJson(TypedDict):
    """`wait` does not start before `record` has finished."""

    record: str
    wait: str
    id: NotRequired[Whole | None]


_Ends = TypedDict("_Ends", {"from": Whole, "to": Whole})


@with_config(CLOSED)
class TransferJson(_Ends):
    """One send between two devices, with the payloads of these edges."""

    edges: Items[Pair]


@with_config(CLOSED)
class RequestJson(TypedDict, total=False):
    """The options that the plan was solved with."""

    method: str
    solver: str | None
    streams: list[Natural]
    devices: list[Natural]
    objective: Objective
    capacity: Capacity
    core_limits: bool
    order: Order
    time_limit_s: Positive | None
    work_limit: Natural | None
    workers: Natural | None
    seed: Whole
    reserve_bytes: Whole
    ignore_activations: bool
    min_devices: bool
    group_layers: bool
    split_tensors: bool
    compression: Positive | None
    codec_gb_s: Positive | None
    robust: bool
    noise: float | None
    target: str | None
    fuse: bool
    fuse_launch_us: float | None
    fuse_gb_s: Positive | None
    within: float | None


@with_config(CLOSED)
class ReadWithJson(TypedDict, total=False):
    """How the command read the model that the plan was solved for. A profile's path is relative to the plan file."""

    graph: str
    dims: dict[str, Whole]
    profile: Items[str]
    force: bool
    estimate_modes: bool
    duration_from: str
    precision: Precision
    fusions: Fusions


@with_config(CLOSED)
class LayoutJson(TypedDict):
    """The parallel sizes of a language model, and the layers of each pipeline stage."""

    layers: list[Natural]
    tensor: NotRequired[Natural]
    pipeline: NotRequired[Natural]
    expert: NotRequired[Natural]
    data: NotRequired[Natural]
    requests: NotRequired[Natural]


@with_config(CLOSED)
class PlanJson(TypedDict, total=False):
    """Order, events, transfers and core limits. A plan has no start times."""

    format: Literal["streamplan.plan/1"]
    streams: Required[Items[StreamJson]]
    events: Items[EventJson]
    transfers: Items[TransferJson]
    core_limits: dict[str, dict[str, Whole]]
    result: Any
    hardware: HardwareJson | None
    request: RequestJson | None
    graph_hash: str | None
    read_with: ReadWithJson
    layout: LayoutJson


PLAN = Format("plan", PlanJson)


def plan_from_json(document: Any, where: str) -> Plan:
    with reading(where):
        checked = PLAN.validate(document)
        hardware, request = checked.get("hardware"), checked.get("request")
        return Plan(
            streams=tuple(Stream(tuple(stream["ops"]), stream.get("device", 0)) for stream in checked["streams"]),
            events=tuple(Event(**event) for event in checked.get("events", ())),
            transfers=tuple(
                Transfer(send["from"], send["to"], tuple((first, second) for first, second in send["edges"]))
                for send in checked.get("transfers", ())
            ),
            core_limits=checked.get("core_limits", {}),
            result=result_from_json(checked.get("result")),
            hardware=None if hardware is None else build_hardware(hardware),
            request=None if request is None else Request(**request),
            graph_digest=checked.get("graph_hash"),
            read_with=_read_with(checked["read_with"], where) if "read_with" in checked else None,
            layout=_layout(checked["layout"]) if "layout" in checked else None,
        )


def plan_to_json(plan: Plan, where: str = "plan.json") -> dict[str, Any]:
    """Return the document for a file at `where`, to which recorded paths are relative."""
    return present(
        {
            "format": PLAN.tag,
            "streams": [{"device": stream.device, "ops": list(stream.ops)} for stream in plan.streams],
            "events": list(map(_event_to_json, plan.events)),
            "transfers": [
                {"from": send.source, "to": send.target, "edges": [list(edge) for edge in send.edges]}
                for send in plan.transfers
            ],
            "core_limits": {name: dict(limit) for name, limit in plan.core_limits.items()},
            "result": plan.result and result_to_json(plan.result),
            "hardware": plan.hardware and hardware_to_json(plan.hardware),
            "request": plan.request and _request_to_json(plan.request),
            "graph_hash": plan.graph_digest,
            "read_with": plan.read_with and read_with_to_json(plan.read_with, where),
            "layout": plan.layout and layout_to_json(plan.layout),
        }
    )


def layout_to_json(layout: Layout) -> dict[str, Any]:
    return present(asdict(layout)) | {"layers": list(layout.layers)}


def _layout(checked: LayoutJson) -> Layout:
    layout = Layout(
        layers=tuple(checked["layers"]),
        tensor=checked.get("tensor", 1),
        pipeline=checked.get("pipeline", len(checked["layers"])),
        expert=checked.get("expert", 1),
        data=checked.get("data", 1),
        requests=count(checked["requests"], "its layout's requests", 1) if "requests" in checked else None,
    )
    count(layout.devices, "the number of its layout's devices", 1, MAX_DEVICES)
    return layout


def _event_to_json(event: Event) -> dict[str, Any]:
    if event.id is None:
        return {"record": event.record, "wait": event.wait}
    return {"record": event.record, "wait": event.wait, "id": event.id}


def read_with_to_json(record: ReadWith, where: str) -> dict[str, Any]:
    profiles = [relative_path(profile, _folder_of(where)) for profile in record.profiles]
    return present({"graph": record.graph, **record.options, "profile": profiles or None})


def _read_with(checked: ReadWithJson, where: str) -> ReadWith:
    options: dict[str, Any] = {key: value for key, value in checked.items() if key != "graph"}
    if "profile" in checked:
        options["profile"] = tuple(os.path.normpath(_folder_of(where) / profile) for profile in checked["profile"])
    return ReadWith(checked.get("graph", ""), options)


def _folder_of(where: str) -> Path:
    """Return a plan file's folder. For a plan that goes through a pipe, that is the working folder."""
    real = Path(os.path.realpath(where))
    return Path.cwd() if real.parts[1:2] == ("proc",) or real.is_fifo() or real.is_char_device() else real.parent


def relative_path(path: str, folder: Path = Path()) -> str:
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # another drive
        return path


def _request_to_json(request: Request) -> dict[str, Any]:
    caps = {"streams": list(request.streams), "devices": list(request.devices)}
    return present(asdict(request) | caps | {"fuse": request.fuse or None})
