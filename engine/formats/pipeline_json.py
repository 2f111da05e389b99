"""Reads a pipeline file of the plain kind, `stages`, and the fields that all kinds share."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal, Required

from pydantic import Tag, with_config
from typing_extensions import TypedDict

from streamplan.formats.documents import Format, in_ns, reading, stem
from streamplan.formats.fields import CLOSED, FULL, SHORT, Items, Microseconds, Natural, Pair, Whole, short_or_full
from streamplan.formats.graph_json import AnyHardware, named_hardware
from streamplan.models.errors import InputError, listing, quote, suggestion
from streamplan.models.hardware import Hardware
from streamplan.models.pipeline import Buffer, Flow, Pipeline, Stage
from streamplan.models.values import to_ns


class Heading(TypedDict, total=False):
    """The fields that every kind of pipeline file has."""

    format: Literal["streamplan.pipeline/1"]
    name: str
    description: str
    hardware: AnyHardware | None
    meta: Any


@with_config(CLOSED)
class StageJson(TypedDict, total=False):
    """One step that every item passes through."""

    name: Required[str]
    duration_us: Required[Microseconds]
    unit: str | None
    demand: dict[str, Whole]
    workers: Natural
    type: str | None


_Ends = TypedDict("_Ends", {"from": str, "to": str})
_Slots = TypedDict("_Slots", {"from": str, "to": Any})


@with_config(CLOSED)
class FlowJson(_Ends, total=False):
    """A dependency on the same item, or on the one `distance` earlier."""

    distance: Whole
    bytes: Whole


@with_config(CLOSED)
class BufferJson(_Slots, total=False):
    """Slots that one stage fills, for one stage or a list of stages."""

    depth: Natural
    bytes: Whole
    memory: str | None


_AnyFlow = Annotated[
    Annotated[Pair, Tag(SHORT)] | Annotated[FlowJson, Tag(FULL)],
    short_or_full(lambda value: isinstance(value, list), '["a", "b"] or {"from": "a", "to": "b"}'),
]


@with_config(CLOSED)
class StagesJson(Heading, total=False):
    """A small graph of stages, repeated."""

    kind: Literal["stages"]
    stages: Required[Items[StageJson]]
    edges: Items[_AnyFlow]
    buffers: Items[BufferJson]
    memories: dict[str, Whole]
    iterations: Natural
    in_flight: Natural | None
    arrival_us: Microseconds | None
    deadline_us: Microseconds | None


STAGES = Format("pipeline", StagesJson)


def kind_of(document: Any) -> Any:
    """Return the `kind` of a pipeline document, or None for any other document."""
    if not isinstance(document, dict):
        return None
    is_untagged = "format" not in document and "ops" not in document and {"stages", "kind"} & document.keys()
    is_ours = is_untagged or str(document.get("format")).startswith("streamplan.pipeline/")
    return (document.get("kind") or "stages") if is_ours else None


def require_dims(dims: Collection[str], known: Collection[str]) -> None:
    for name in dims:
        if name not in known:
            advice = suggestion(name, known, f"it has {listing(list(known))}")
            raise InputError(f"this pipeline has no dimension {quote(name)}; {advice}")


def pipeline_from_json(
    document: Any, where: str, dims: Mapping[str, int], preset: Callable[[str], Hardware]
) -> Pipeline:
    with reading(where):
        checked = STAGES.validate(document)
        require_dims(dims, ("iterations", "depth", "in_flight"))
        arrival_us, deadline_us = checked.get("arrival_us"), checked.get("deadline_us")
        pipeline = Pipeline(
            tuple(Stage(**in_ns(stage)) for stage in checked["stages"]),
            tuple(map(_flow, checked.get("edges", ()))),
            tuple(map(_buffer, checked.get("buffers", ()))),
            checked.get("iterations", 100),
            checked.get("in_flight"),
            None if arrival_us is None else to_ns(arrival_us),
            None if deadline_us is None else to_ns(deadline_us),
            checked.get("memories", {}),
            checked.get("name", stem(where)),
            named_hardware(checked.get("hardware"), preset),
        )
        sizes: dict[str, Any] = {name: size for name, size in dims.items() if name != "depth"}
        return replace(pipeline.with_depth(dims["depth"]) if "depth" in dims else pipeline, **sizes)


def _flow(checked: list[str] | FlowJson) -> Flow:
    if isinstance(checked, list):
        return Flow(checked[0], checked[1])
    return Flow(checked["from"], checked["to"], checked.get("distance", 0), checked.get("bytes", 0))


def _buffer(checked: BufferJson) -> Buffer:
    readers = checked["to"] if isinstance(checked["to"], list) else [checked["to"]]
    if not all(isinstance(reader, str) for reader in readers):
        raise InputError(f'the buffer of {quote(checked["from"])} has a wrong "to"; give a name, or a list of names')
    return Buffer(
        checked["from"], tuple(readers), checked.get("depth", 2), checked.get("bytes", 0), checked.get("memory")
    )
