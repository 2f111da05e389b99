"""Reads and writes the graph file."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import lru_cache
from typing import Annotated, Any, Literal, NotRequired, Required

from immutabledict import immutabledict
from pydantic import Tag, with_config
from typing_extensions import TypedDict

from streamplan.formats.constraints_json import ConstraintJson, constraints_from_json, constraints_to_json
from streamplan.formats.documents import Format, present, reading, stem
from streamplan.formats.fields import CLOSED, FULL, SHORT, Items, Label, Microseconds, Pair, Whole, short_or_full
from streamplan.formats.hardware_json import HardwareJson, build_hardware, hardware_to_json
from streamplan.models.compilation import Compilation, Fusions, Precision
from streamplan.models.costs import Work, WorkKind
from streamplan.models.errors import InputError, quote
from streamplan.models.graph import Edge, Graph
from streamplan.models.hardware import Hardware
from streamplan.models.op import LimitRule, Mode, Op, Timing
from streamplan.models.table import Table
from streamplan.models.values import to_ns, to_us


@with_config(CLOSED)
class ModeJson(TypedDict):
    """Another way to run an op: a core limit and its duration."""

    duration_us: Microseconds
    demand: NotRequired[dict[str, Whole]]
    estimated: NotRequired[bool]


@with_config(CLOSED)
class WorkJson(TypedDict, total=False):
    """An op's size on any hardware."""

    kind: Required[WorkKind]
    flops: Whole
    moved_bytes: Whole
    cores: Whole | None
    pool: str | None
    family: str | None
    dtype: str | None
    dims: list[Whole]
    float_bytes: Whole
    ranks: Whole | None
    sent_bytes: Whole


@with_config(CLOSED)
class OpJson(TypedDict, total=False):
    """One kernel."""

    name: Required[str]
    type: str | None
    duration_us: Required[Microseconds]
    demand: dict[str, Whole]
    modes: list[ModeJson]
    limit_rule: LimitRule | None
    stream: Label | None
    device: Whole | None
    group: Label | None
    weight_bytes: Whole
    state_bytes: Whole
    weights: dict[str, Whole]
    exclusive: bool
    backward: bool
    collective: bool
    streamless: bool
    launch_us: Microseconds
    sync: bool
    timing: Timing
    origin: str | None
    work: WorkJson | None
    meta: Any


_Ends = TypedDict("_Ends", {"from": str, "to": str})


@with_config(CLOSED)
class EdgeJson(_Ends, total=False):
    """An edge with a payload. Edges from one op with the same tensor are one payload."""

    bytes: Whole
    tensor: str | None
    guessed: bool


_AnyEdge = Annotated[
    Annotated[Pair, Tag(SHORT)] | Annotated[EdgeJson, Tag(FULL)],
    short_or_full(lambda value: isinstance(value, list), '["a", "b"] or {"from": "a", "to": "b"}'),
]
AnyHardware = Annotated[
    Annotated[str, Tag(SHORT)] | Annotated[HardwareJson, Tag(FULL)],
    short_or_full(lambda value: isinstance(value, str), "a preset's name or a hardware object"),
]


@with_config(CLOSED)
class CompilationJson(TypedDict, total=False):
    """How the model is taken to be compiled where its durations are estimated."""

    graph_compiler: bool
    precision: Precision | None
    fusions: Fusions | None


@with_config(CLOSED)
class GraphJson(TypedDict, total=False):
    """A static graph of ops, in any order."""

    format: Literal["streamplan.graph/1"]
    seal: str
    name: str
    hardware: AnyHardware | None
    measured_on: str | None
    ge_stage: str | None
    compilation: CompilationJson
    meta: Any
    ops: Required[Items[OpJson]]
    edges: Items[_AnyEdge]
    constraints: Items[ConstraintJson]


GRAPH = Format("graph", GraphJson)


def graph_from_json(document: Any, where: str, preset: Callable[[str], Hardware] | None = None) -> Graph:
    """Validate a document and build its graph. `preset` looks up hardware that the file only names."""
    with reading(where):
        checked = GRAPH.validate(document)
        ops, edges = Table.of(map(build_op, checked["ops"])), Table.of(map(_edge, checked.get("edges", ())))
        return build_graph(checked, ops, edges, where, preset)


def build_graph(
    checked: GraphJson, ops: Table[Op], edges: Table[Edge], where: str, preset: Callable[[str], Hardware] | None
) -> Graph:
    """Build the graph of these ops and edges, with the other fields of a valid document."""
    return Graph(
        ops=ops,  # type: ignore[arg-type]
        edges=edges,  # type: ignore[arg-type]
        name=checked.get("name", stem(where)),
        hardware=named_hardware(checked.get("hardware"), preset),
        measured_on=checked.get("measured_on"),
        meta=checked.get("meta"),
        ge_stage=checked.get("ge_stage"),
        compilation=Compilation(**checked.get("compilation", {})),
        constraints=constraints_from_json(checked.get("constraints", ())),
    )


def build_op(checked: OpJson) -> Op:
    fields: dict[str, Any] = dict(checked)
    fields["duration_ns"] = to_ns(fields.pop("duration_us"))
    fields["demand"] = _demand(checked)
    if "launch_us" in fields:
        fields["launch_ns"] = to_ns(fields.pop("launch_us"))
    if "modes" in fields:
        try:
            fields["modes"] = [
                Mode(to_ns(mode["duration_us"]), _demand(mode), mode.get("estimated", False))
                for mode in fields["modes"]
            ]
        except InputError as error:
            raise InputError(f"op {quote(checked['name'])}: {error}") from None
    if checked.get("work"):
        fields["work"] = Work(**fields["work"])
    return Op(**fields)


def _demand(checked: OpJson | ModeJson) -> Mapping[str, int]:
    return _shared(tuple(checked.get("demand", {}).items()))


@lru_cache(maxsize=4096)
def _shared(demand: tuple[tuple[str, int], ...]) -> Mapping[str, int]:
    """Return one shared object for equal demands. A large graph has few distinct ones."""
    return immutabledict(demand)


def _edge(checked: list[str] | EdgeJson) -> Edge:
    if isinstance(checked, list):
        return Edge(checked[0], checked[1])
    return Edge(
        checked["from"], checked["to"], checked.get("bytes", 0), checked.get("tensor"), checked.get("guessed", False)
    )


def named_hardware(checked: str | HardwareJson | None, preset: Callable[[str], Hardware] | None) -> Hardware | None:
    if not isinstance(checked, str):
        return None if checked is None else build_hardware(checked)
    if preset is None:
        raise InputError(f"hardware is the name {quote(checked)}, and no presets are known here; give the object")
    return preset(checked)


def graph_to_json(graph: Graph) -> dict[str, Any]:
    """Return the document of a graph. Fields at their defaults are left out."""
    return present(
        {
            "format": GRAPH.tag,
            "name": graph.name,
            "hardware": graph.hardware and hardware_to_json(graph.hardware),
            "measured_on": graph.measured_on,
            "ge_stage": graph.ge_stage,
            "compilation": {name: value for name, value in asdict(graph.compilation).items() if value} or None,
            "meta": graph.meta,
            "ops": [op_to_json(op) for op in graph.ops],
            "edges": [_edge_to_json(edge) for edge in graph.edges],
            "constraints": constraints_to_json(graph.constraints) or None,
        }
    )


def op_to_json(op: Op) -> dict[str, Any]:
    return present(
        {
            "name": op.name,
            "type": op.type,
            "duration_us": to_us(op.duration_ns),
            "demand": dict(op.demand.items()) or None,
            "modes": list(map(_mode_to_json, op.modes)) or None,
            "limit_rule": op.limit_rule,
            "stream": op.stream,
            "device": op.device,
            "group": op.group,
            "weight_bytes": op.weight_bytes or None,
            "state_bytes": op.state_bytes or None,
            "weights": dict(op.weights.items()) or None,
            "exclusive": op.exclusive or None,
            "backward": op.backward or None,
            "collective": op.collective or None,
            "streamless": op.streamless or None,
            "launch_us": None if op.launch_ns is None else to_us(op.launch_ns),
            "sync": op.sync or None,
            "timing": None if op.timing == "given" else op.timing,
            "origin": op.origin,
            "work": op.work and _work_to_json(op.work),
            "meta": op.meta,
        }
    )


def _work_to_json(work: Work) -> dict[str, Any]:
    fields = {name: getattr(work, name) for name in WorkJson.__annotations__}
    optional = {"dims": list(work.dims), "float_bytes": work.float_bytes, "sent_bytes": work.sent_bytes}
    return present(fields | {name: value or None for name, value in optional.items()})


def _mode_to_json(mode: Mode) -> dict[str, Any]:
    document = {"duration_us": to_us(mode.duration_ns), "demand": dict(mode.demand.items())}
    return document | {"estimated": True} if mode.estimated else document


def _edge_to_json(edge: Edge) -> list[str] | dict[str, Any]:
    if not edge.size_bytes and edge.tensor is None and not edge.guessed:
        return [edge.source, edge.target]
    document = {"from": edge.source, "to": edge.target, "bytes": edge.size_bytes, "tensor": edge.tensor}
    return present(document | {"guessed": edge.guessed or None})
