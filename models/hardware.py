"""The devices that a plan runs on, and the links between them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import islice
from typing import Literal

from immutabledict import immutabledict

from streamplan.models.channels import Channel, Gate, wire_ns
from streamplan.models.costs import Roofline
from streamplan.models.errors import InputError, quote
from streamplan.models.limits import MAX_DEVICE_NUMBER, MAX_DEVICES, MAX_DURATION_NS, MAX_UNITS
from streamplan.models.values import EMPTY, count, counts, positive, settle

SLOWDOWN_SCALE = 1000


@dataclass(frozen=True, slots=True)
class Link:
    """One direction between two devices. Without a bandwidth it carries nothing."""

    bandwidth_gb_s: float | None = None
    latency_ns: int = 0
    exclusive: bool = True
    """Transfers take turns."""
    overlap: bool = True
    """Transfers run beside compute. Only throughput depends on it."""
    launch_ns: int = 0
    """What a send costs its sender, which launches one at a time."""

    def __post_init__(self) -> None:
        if self.bandwidth_gb_s is not None:
            positive(self.bandwidth_gb_s, "a link's bandwidth_gb_s")
        count(self.latency_ns, "a link's latency in ns", most=MAX_DURATION_NS)
        count(self.launch_ns, "a link's launch in ns", most=MAX_DURATION_NS)

    @property
    def fixed_ns(self) -> int:
        """What a transfer takes besides the time of its bytes."""
        return self.launch_ns + self.latency_ns

    def transfer_ns(self, size_bytes: int) -> int:
        """The time to send these bytes, when no other transfer is in the way."""
        return self.fixed_ns + wire_ns(size_bytes, self.bandwidth_gb_s)


@dataclass(frozen=True, slots=True)
class Device:
    """How one device differs from the rest."""

    speed: float = 1.0
    """Durations on this device are divided by it, and rounded up to a nanosecond."""
    resources: Mapping[str, int] = EMPTY
    memory_bytes: int | None = None

    def __post_init__(self) -> None:
        positive(self.speed, "a device's speed")
        settle(self, resources=counts(self.resources, "the size of pool", MAX_UNITS))
        if self.memory_bytes is not None:
            count(self.memory_bytes, "a device's memory_bytes")


@dataclass(frozen=True, slots=True)
class Source:
    """How far one figure of a hardware description can be trusted."""

    kind: Literal["published", "measured by others", "measured", "assumed"]
    note: str = ""


@dataclass(frozen=True, slots=True)
class Hardware:
    """The pools, costs and limits of each device, and the links. An absent cost is 0, and an absent limit is none."""

    name: str = "hardware"
    resources: Mapping[str, int] = EMPTY
    event_latency_ns: int = 0
    event_wait_ns: int = 0
    stream_overhead_ns: int = 0
    max_streams: int | None = None
    max_events: int | None = None
    memory_bytes: int | None = None
    link: Link | None = None
    links: Mapping[tuple[int, int], Link] = EMPTY
    """Whole links that replace `link` for one direction of one pair."""
    device_count: int | None = None
    devices: Mapping[int, Device] = EMPTY
    roofline: Roofline | None = None
    description: str = ""
    sources: Mapping[str, Source] = EMPTY
    """Keyed by a figure's path in the hardware file, such as `resources.aic`."""
    kernel_gap_ns: int = 0
    """What follows an op that takes time, on its stream or by an event, is released this much later."""
    launch_ns: int = 0
    """The host's time to launch an op that does not give its own."""
    captured: bool = False
    """The graph is launched as a whole, so the host's launches and waits cost nothing."""
    overlap_slowdown: float = 0.0
    """While n ops run on a device, all on it takes 1 + (n - 1) times this as long. It counts in thousandths."""
    shared_pools: Sequence[str] = ()
    """An op starts on as few as one free unit of these pools, and runs more slowly until it has its demand."""

    channels: Sequence[Channel] = ()
    devices_per_node: int | None = None
    """Devices are numbered node after node. None is one node."""

    def __post_init__(self) -> None:
        settle(self, resources=counts(self.resources, "the size of pool", MAX_UNITS))
        settle(self, **{name: immutabledict(getattr(self, name)) for name in ("links", "devices", "sources")})
        for name in ("event_latency_ns", "event_wait_ns", "stream_overhead_ns", "kernel_gap_ns", "launch_ns"):
            count(getattr(self, name), name, most=MAX_DURATION_NS)
        self._settle_overlap()
        for name, least in (("max_streams", 1), ("max_events", 0), ("memory_bytes", 0), ("device_count", 1)):
            if getattr(self, name) is not None:
                count(getattr(self, name), name, least)
        if self.devices_per_node is not None:
            count(self.devices_per_node, "devices_per_node", 1)
        self._settle_channels()

    def _settle_channels(self) -> None:
        settle(self, channels=tuple(self.channels))
        names: set[str] = set()
        for channel in self.channels:
            if channel.name in names:
                raise InputError(f"two channels are named {quote(channel.name)}; rename one")
            names.add(channel.name)
            if not self.has_device(last := max(channel.named_devices, default=0)):
                raise InputError(
                    f"channel {quote(channel.name)} names device {last}, "
                    f"but device_count is {self.device_count}; count from 0"
                )

    def node_of(self, device: int) -> int:
        """Number the node, or server, that holds a device."""
        return device // self.devices_per_node if self.devices_per_node else 0

    def _settle_overlap(self) -> None:
        if not 0 <= self.overlap_slowdown <= 1:
            raise InputError(f"overlap_slowdown is {self.overlap_slowdown}; give a share from 0 to 1, such as 0.15")
        settle(self, shared_pools=tuple(self.shared_pools), overlap_slowdown=self.scaled_slowdown / SLOWDOWN_SCALE)
        pools = {*self.resources, *(pool for device in self.devices.values() for pool in device.resources)}
        for pool in self.shared_pools:
            if pool not in pools:
                raise InputError(f"shared_pools names {quote(pool)}, which is not in resources; add it, or drop it")

    @property
    def scaled_slowdown(self) -> int:
        """The slow-down in whole thousandths."""
        return round(self.overlap_slowdown * SLOWDOWN_SCALE)

    def has_device(self, device: int) -> bool:
        """Whether the device exists. Without a `device_count`, every number is one."""
        return self.device_count is None or device < self.device_count

    def distinct_devices(self, most: int, pins: Iterable[int | None] = ()) -> tuple[int, ...]:
        """Enough of the devices that any plan on at most `most` has an equal plan on these.

        They are the devices that an entry, a link, a channel or a pin names, and spare ones. Those are all alike, so
        `most` of them stand for any number. With a `device_count` more are listed, as a sweep reports on those too.
        """
        named = {*self.devices, *(end for ends in self.links for end in ends), *(at for at in pins if at is not None)}
        named.update(*(channel.named_devices for channel in self.channels))
        count(max(named, default=0), "a device's number", most=MAX_DEVICE_NUMBER)
        spare = (device for device in range(len(named) + most + MAX_DEVICES) if device not in named)
        listed = [*named, *islice(spare, most + MAX_DEVICES if self.device_count else most)]
        return tuple(sorted(filter(self.has_device, listed)))

    def resources_on(self, device: int) -> Mapping[str, int]:
        return {**self.resources, **self.devices[device].resources} if device in self.devices else self.resources

    def memory_on(self, device: int) -> int | None:
        own = self.devices[device].memory_bytes if device in self.devices else None
        return self.memory_bytes if own is None else own

    def speed_of(self, device: int) -> float:
        return self.devices[device].speed if device in self.devices else 1.0

    def with_reserve(self, reserve_bytes: int) -> "Hardware":
        """The same hardware with that much less memory on each device."""

        def less(size: int | None) -> int | None:
            return None if size is None else max(0, size - reserve_bytes)

        devices = {at: replace(device, memory_bytes=less(device.memory_bytes)) for at, device in self.devices.items()}
        return replace(self, memory_bytes=less(self.memory_bytes), devices=devices) if reserve_bytes else self

    def as_captured(self, has_host: bool = False) -> "Hardware":
        """The same hardware for a captured graph. It is unchanged if neither it nor the graph has launch costs."""
        return replace(self, captured=True) if self.launch_ns or has_host else self

    def without_overlap_rules(self) -> "Hardware":
        """The same hardware, on which an op takes its own time whatever runs beside it."""
        return replace(self, overlap_slowdown=0, shared_pools=())

    def duration_on(self, device: int, duration_ns: int) -> int:
        if device not in self.devices:
            return duration_ns
        return math.ceil(duration_ns / Fraction(str(self.devices[device].speed)))

    def link_between(self, source: int, target: int) -> Link | None:
        """The link in that direction, if there is one that can carry data. It is no faster than its channels."""
        link = self.links.get((source, target), self.link)
        if not (link and link.bandwidth_gb_s):
            return None
        slowest = min((gate.bandwidth_gb_s for gate in self.gates_between(source, target)), default=math.inf)
        return replace(link, bandwidth_gb_s=slowest) if slowest < link.bandwidth_gb_s else link

    def gates_between(self, source: int, target: int) -> list[Gate]:
        """List the shared channels that a transfer passes, each in one direction."""
        return [gate for channel in self.channels for gate in channel.gates(source, target)]
