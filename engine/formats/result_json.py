"""Converts results and verdicts to the JSON that `solve --json` and `check --json` print, and results back."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, Required

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from streamplan.formats.documents import present
from streamplan.formats.fields import Microseconds, Whole
from streamplan.models.checker import Verdict
from streamplan.models.result import (
    Alternative,
    Capture,
    Fusion,
    GeCandidate,
    GeChoice,
    Merge,
    Replicas,
    Result,
    Score,
    Spread,
    Status,
    SweepRow,
    Uncertainty,
)
from streamplan.models.values import to_ns, to_us


class _ScoreJson(TypedDict, total=False):
    makespan_us: Microseconds | None
    period_us: Microseconds | None
    lower_bound_us: Microseconds | None
    queued_us: Microseconds | None
    events: Whole | None
    method: str | None
    reason: str | None


class _ReplicasJson(TypedDict):
    copies: Whole
    devices: Whole
    period_us: Microseconds


class _SpreadJson(TypedDict):
    noise: float
    samples: Whole
    mean_us: Microseconds
    p5_us: Microseconds
    p50_us: Microseconds
    p95_us: Microseconds


class _CaptureJson(TypedDict):
    eager_us: Microseconds
    one_stream_us: Microseconds
    planned_us: Microseconds
    streams: Whole
    assumed: bool
    measured: bool


class _UncertaintyJson(TypedDict, total=False):
    estimated_share: Required[float]
    errors_measured: Required[bool]
    speedup_low: float | None
    speedup_high: float | None
    potential: float | None
    needs_profile: bool


class _MergeJson(TypedDict, total=False):
    members: Required[tuple[str, ...]]
    apart_us: Required[Microseconds]
    fused_us: Microseconds | None
    otherwise_us: Microseconds | None
    op: str | None
    reason: str | None


class _FusionJson(TypedDict, total=False):
    launch_us: Required[Microseconds]
    memory_gb_s: Required[float]
    unfused_us: Microseconds | None
    merged: list[_MergeJson]
    declined: list[_MergeJson]


class _GeCandidateJson(TypedDict):
    option: str
    makespan_us: Microseconds
    streams: Whole
    events: Whole


class _GeChoiceJson(TypedDict, total=False):
    candidates: Required[list[_GeCandidateJson]]
    plans: Required[Whole]
    complete: Required[bool]
    pass_us: Microseconds | None
    chip_supported: bool | None


class _AlternativeJson(TypedDict):
    value_us: Microseconds
    devices: Whole
    streams: Whole
    events: Whole
    core_limits: Whole
    chosen: bool


class _UseJson(TypedDict):
    device: Whole
    busy_us: Microseconds
    resident_bytes: Whole
    peak_activation_bytes: Whole
    sent_bytes: Whole
    memory_bytes: Whole | None


class _RowJson(_ScoreJson, total=False):
    status: Status
    devices: Required[Whole]
    streams: Required[Whole]
    streams_used: Whole | None
    devices_used: Whole | None
    moved_bytes: Whole | None
    balance: float | None
    peak_memory_bytes: Whole | None
    efficiency: float | None
    replicas: _ReplicasJson | None
    baselines_us: dict[str, Microseconds]


class _ResultJson(_ScoreJson, total=False):
    status: Required[Status]
    devices: Whole | None
    streams: Whole | None
    single_stream_us: Microseconds | None
    durations: str | None
    interrupted: bool
    streams_kept: bool
    devices_worth_having: Whole | None
    spread: _SpreadJson | None
    uncertainty: _UncertaintyJson | None
    usage: list[_UseJson]
    sweep: list[_RowJson]
    fusion: _FusionJson | None
    ge_option: str | None
    ge_choice: _GeChoiceJson | None
    capture: _CaptureJson | None
    conflict: list[Whole]
    with_queueing_us: Microseconds | None
    trade_off: list[_AlternativeJson]


_NESTED = {
    "replicas": Replicas,
    "spread": Spread,
    "fusion": Fusion,
    "ge_choice": GeChoice,
    "capture": Capture,
    "uncertainty": Uncertainty,
}

_ALWAYS = ("makespan_us", "lower_bound_us", "single_stream_us", "speedup", "gap")
"""Written as null when unknown, so that scripts can rely on the keys."""


def result_to_json(result: Result) -> dict[str, Any]:
    document = _score_to_json(result, result)
    caps = ({"devices": row.devices, "streams": row.streams} | _score_to_json(row, result) for row in result.sweep)
    return {**document, "sweep": list(caps)}


def _score_to_json(score: Score, result: Result) -> dict[str, Any]:
    document = in_us({field.name: getattr(score, field.name) for field in fields(score) if field.name != "sweep"})
    document.update(speedup=result.speedup_of(score), gap=score.gap)
    return {name: value for name, value in document.items() if value not in (None, {}, []) or name in _ALWAYS}


def in_us(value: Any, is_time: bool = False) -> Any:
    """Convert models, tuples and mappings to JSON values, with each `_ns` field turned into a `_us` field."""
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Mapping):
        timed = {name: name.endswith("_ns") and not is_time for name in value}
        return {f"{k[:-2]}us" if timed[k] else k: in_us(v, is_time or timed[k]) for k, v in value.items()}
    if isinstance(value, tuple):
        return [in_us(item) for item in value]
    return to_us(value) if is_time and value is not None else value


def result_from_json(document: Any) -> Result | None:
    """Read a plan's stored result. It is only information, so a malformed one gives None, not an error."""
    if document is None:
        return None
    try:
        checked = TypeAdapter(_ResultJson).validate_python(document)
    except ValidationError:
        return None
    sweep = tuple(SweepRow(**_in_ns({"status": _status_of(row), **row})) for row in checked.get("sweep", ()))
    return Result(**_in_ns({**checked, "sweep": sweep}))


def _status_of(row: _RowJson) -> Status:
    """Infer the status of a sweep row that does not state one."""
    if (value := row.get("period_us", row.get("makespan_us"))) is None:
        return "unknown"
    return "optimal" if value == row.get("lower_bound_us") else "feasible"


def _in_ns(checked: Mapping[str, Any]) -> dict[str, Any]:
    model: dict[str, Any] = {}
    for name, value in present(checked).items():
        if name == "baselines_us":
            model["baselines_ns"] = {method: to_ns(time) for method, time in value.items()}
        elif name in ("merged", "declined"):
            model[name] = tuple(Merge(**_in_ns(merge)) for merge in value)
        elif name == "candidates":
            model[name] = tuple(GeCandidate(**_in_ns(candidate)) for candidate in value)
        elif name == "trade_off":
            model[name] = tuple(Alternative(**_in_ns(alternative)) for alternative in value)
        elif name.endswith("_us"):
            model[f"{name[:-2]}ns"] = to_ns(value)
        else:
            model[name] = _NESTED[name](**_in_ns(value)) if name in _NESTED else value
    return model


def verdict_to_json(verdict: Verdict) -> dict[str, Any]:
    if not verdict.valid:
        return {"valid": False, "reason": verdict.reason}
    return present(
        {
            "valid": True,
            "makespan_us": to_us(verdict.makespan_ns),
            "period_us": None if verdict.period_ns is None else to_us(verdict.period_ns),
            "queued_us": to_us(verdict.queued_ns),
            "streams": verdict.streams,
            "devices": verdict.devices,
            "events": verdict.events,
            "usage": in_us(verdict.usage) or None,
        }
    )
