"""Reads and writes the hardware file."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any, Literal, NotRequired, Required

from pydantic import with_config
from typing_extensions import TypedDict

from streamplan.formats.documents import Format, in_ns, present, reading, stem
from streamplan.formats.fields import CLOSED, Items, Microseconds, Natural, Rate, Whole
from streamplan.models.channels import GROUP_FIELDS, Channel, show_devices
from streamplan.models.costs import CollectiveRates, EstimateError, FamilyRates, Roofline
from streamplan.models.errors import InputError
from streamplan.models.hardware import Device, Hardware, Link, Source
from streamplan.models.values import counted, to_us


@with_config(CLOSED)
class LinkJson(TypedDict, total=False):
    """The link for every ordered pair of devices."""

    bandwidth_gb_s: Rate | None
    latency_us: Microseconds
    exclusive: bool
    overlap: bool
    launch_us: Microseconds


_Ends = TypedDict("_Ends", {"from": Whole, "to": Whole})


@with_config(CLOSED)
class PairLinkJson(_Ends, LinkJson):
    """The fields of `link` that differ for one direction of one pair."""


@with_config(CLOSED)
class ChannelJson(TypedDict, total=False):
    """A port, switch or network card, which limits all that passes through it in each direction."""

    name: Required[str]
    bandwidth_gb_s: Required[Rate]
    groups: Items[Items[Whole]]
    only_within: Items[Items[Whole]]
    not_within: Items[Items[Whole]]


@with_config(CLOSED)
class DeviceJson(TypedDict, total=False):
    """How one device differs from the rest."""

    device: Required[Whole]
    speed: Rate
    resources: dict[str, Whole]
    memory_bytes: Whole | None


@with_config(CLOSED)
class FamilyJson(TypedDict, total=False):
    """The fitted constants of one family of kernels."""

    fixed: Rate
    compute: Rate
    memory: Rate
    cached: float
    room: Rate
    unaligned: Rate
    tiling: float
    sharpness: Rate
    spread_us: Microseconds
    depth_us: Microseconds
    tile_us: Microseconds
    core_elements: Natural


@with_config(CLOSED)
class CollectiveJson(TypedDict, total=False):
    """The fitted constants of one kind of collective."""

    fixed: Rate
    link: Rate
    sharpness: Rate
    step: Rate
    passes: float


@with_config(CLOSED)
class ErrorJson(TypedDict):
    """Standard deviations of the logarithm of estimated over measured time, on data that the fit did not see."""

    kernel: float
    family: float
    model: float
    cores: NotRequired[float]


@with_config(CLOSED)
class RooflineJson(TypedDict, total=False):
    """The rates from which durations are estimated when there is no profile."""

    matrix_tflops: Required[Rate]
    vector_tflops: Required[Rate]
    memory_gb_s: Required[Rate]
    matrix_pool: str
    vector_pool: str
    compute_efficiency: Rate
    memory_efficiency: Rate
    matrix_fixed_us: Microseconds
    vector_fixed_us: Microseconds
    communication_fixed_us: Microseconds
    max_cores_per_op: Natural | None
    precision: Literal["fp32", "tf32", "fp16", "bf16", "fp8"] | None
    matrix_types: dict[str, Rate]
    vector_types: dict[str, Rate]
    cache_bytes: Natural | None
    cache_gb_s: Rate | None
    families: dict[str, FamilyJson]
    collectives: dict[str, CollectiveJson]
    error: ErrorJson | None


@with_config(CLOSED)
class SourceJson(TypedDict, total=False):
    """How far one figure can be trusted."""

    kind: Required[Literal["published", "measured by others", "measured", "assumed"]]
    note: str


@with_config(CLOSED)
class HardwareJson(TypedDict, total=False):
    """Describes each device. An absent cost is 0, and an absent limit is none."""

    format: Literal["streamplan.hardware/1"]
    name: str
    description: str
    resources: dict[str, Whole]
    event_latency_us: Microseconds
    event_wait_us: Microseconds
    stream_overhead_us: Microseconds
    kernel_gap_us: Microseconds
    launch_us: Microseconds
    captured: bool
    overlap_slowdown: float
    shared_pools: Items[str]
    max_streams: Natural | None
    max_events: Whole | None
    memory_bytes: Whole | None
    link: LinkJson | None
    links: Items[PairLinkJson]
    channels: Items[ChannelJson]
    device_count: Natural | None
    devices_per_node: Natural | None
    devices: Items[DeviceJson]
    roofline: RooflineJson | None
    sources: dict[str, SourceJson]


HARDWARE = Format("hardware", HardwareJson)


def hardware_from_json(document: Any, where: str) -> Hardware:
    with reading(where):
        return build_hardware(HARDWARE.validate(document), stem(where))


def build_hardware(checked: HardwareJson, name: str = "hardware") -> Hardware:
    """Build the hardware of a validated document. `name` is used if the document has none."""
    fields = {"name": name, **in_ns(checked)}
    fields.pop("format", None)
    common = in_ns(checked.get("link") or {})
    links: dict[tuple[int, int], Link] = {}
    for entry in map(in_ns, checked.get("links", ())):
        ends = entry.pop("from"), entry.pop("to")
        if ends in links:
            raise InputError(f"links has two entries from device {ends[0]} to device {ends[1]}; keep one")
        links[ends] = Link(**common | entry)
    devices: dict[int, Device] = {}
    for entry in map(in_ns, checked.get("devices", ())):
        if (number := entry.pop("device")) in devices:
            raise InputError(f"devices has two entries for device {number}; keep one")
        if (count := checked.get("device_count")) is not None and number >= count:
            raise InputError(f"devices has an entry for device {number}, but device_count is {count}; count from 0")
        devices[number] = Device(**entry)
    fields.update(
        link=None if checked.get("link") is None else Link(**common),
        links=links,
        channels=[Channel(**channel) for channel in checked.get("channels", ())],
        devices=devices,
        roofline=_build_roofline(roofline) if (roofline := checked.get("roofline")) else None,
        sources={path: Source(**source) for path, source in checked.get("sources", {}).items()},
    )
    return Hardware(**fields)


def _build_roofline(checked: RooflineJson) -> Roofline:
    tables: dict[str, Any] = {
        "families": {name: FamilyRates(**in_ns(one)) for name, one in checked.get("families", {}).items()},
        "collectives": {name: CollectiveRates(**in_ns(one)) for name, one in checked.get("collectives", {}).items()},
        "error": EstimateError(**error) if (error := checked.get("error")) else None,
    }
    return Roofline(**in_ns(checked) | tables)


def roofline_to_json(rates: Roofline) -> dict[str, Any]:
    tables = {
        "matrix_types": dict(rates.matrix_types) or None,
        "vector_types": dict(rates.vector_types) or None,
        "families": {name: _in_us(asdict(one)) for name, one in rates.families.items()} or None,
        "collectives": {name: _in_us(asdict(one)) for name, one in rates.collectives.items()} or None,
        "error": rates.error and asdict(rates.error),
    }
    return _in_us({name: getattr(rates, name) for name in Roofline.__dataclass_fields__} | tables)


def hardware_to_json(hardware: Hardware) -> dict[str, Any]:
    links = [{"from": a, "to": b, **_link_to_json(link, hardware.link)} for (a, b), link in hardware.links.items()]
    devices = [
        present(
            {"device": at, "speed": d.speed, "resources": dict(d.resources) or None, "memory_bytes": d.memory_bytes}
        )
        for at, d in hardware.devices.items()
    ]
    fields = {
        "format": HARDWARE.tag,
        "name": hardware.name,
        "description": hardware.description or None,
        "resources": dict(hardware.resources),
        "event_latency_ns": hardware.event_latency_ns,
        "event_wait_ns": hardware.event_wait_ns,
        "stream_overhead_ns": hardware.stream_overhead_ns,
        "kernel_gap_ns": hardware.kernel_gap_ns or None,
        "launch_ns": hardware.launch_ns or None,
        "captured": hardware.captured or None,
        "overlap_slowdown": hardware.overlap_slowdown or None,
        "shared_pools": list(hardware.shared_pools) or None,
        "max_streams": hardware.max_streams,
        "max_events": hardware.max_events,
        "memory_bytes": hardware.memory_bytes,
        "link": hardware.link and _link_to_json(hardware.link, None),
        "links": links or None,
        "channels": list(map(_channel_to_json, hardware.channels)) or None,
        "device_count": hardware.device_count,
        "devices_per_node": hardware.devices_per_node,
        "devices": devices or None,
        "roofline": hardware.roofline and roofline_to_json(hardware.roofline),
        "sources": {path: asdict(source) for path, source in hardware.sources.items()} or None,
    }
    return _in_us(fields)


def figures(hardware: Hardware) -> list[tuple[str, Any, Source | None]]:
    """List each figure of the hardware's file as (dotted path, value, its source).

    All `links` count as one, and so does each table of the roofline.
    """
    document = hardware_to_json(hardware)
    if links := document.get("links"):
        spans = {field: sorted({link.get(field) for link in links} - {None}) for field in LinkJson.__annotations__}
        document["links"] = {
            field: values[0] if len(values) == 1 else f"{values[0]} to {values[-1]}".lower()
            for field, values in spans.items()
            if values
        }
    rates = document.get("roofline", {})
    for field in rates.keys() & {"matrix_types", "vector_types", "error"}:
        rates[field] = ", ".join(f"{name} {value:g}" for name, value in rates[field].items())
    for field in rates.keys() & {"families", "collectives"}:
        rates[field] = counted(len(rates[field]), "row")
    if hardware.channels:
        document["channels"] = {channel.name: _channel_figures(channel) for channel in hardware.channels}
    if hardware.shared_pools:
        document["shared_pools"] = ", ".join(hardware.shared_pools)
    for field in ("format", "name", "description", "sources"):
        document.pop(field, None)
    return [(path[1:], value, hardware.sources.get(path[1:])) for path, value in _leaves(document, "")]


def _channel_figures(channel: Channel) -> dict[str, float | str]:
    lists = {field: "; ".join(map(show_devices, getattr(channel, field))) for field in GROUP_FIELDS}
    return {"bandwidth_gb_s": channel.bandwidth_gb_s, **{field: text for field, text in lists.items() if text}}


def _channel_to_json(channel: Channel) -> dict[str, Any]:
    lists = {field: list(map(list, getattr(channel, field))) or None for field in GROUP_FIELDS}
    return present({"name": channel.name, "bandwidth_gb_s": channel.bandwidth_gb_s, **lists})


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(inner, f"{path}.{key}")
    else:
        yield path, value


def _link_to_json(link: Link, common: Link | None) -> dict[str, Any]:
    fields = _in_us(asdict(link))
    if link.bandwidth_gb_s is None and common and common.bandwidth_gb_s:
        fields["bandwidth_gb_s"] = None  # left out, it would be inherited
    if not (link.launch_ns or (common and common.launch_ns)):
        del fields["launch_us"]
    return fields


def _in_us(fields: Mapping[str, Any]) -> dict[str, Any]:
    return dict((k[:-2] + "us", to_us(v)) if k.endswith("_ns") else (k, v) for k, v in present(fields).items())
