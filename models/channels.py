"""Shared channels: a port, a PCIe switch or a network card, which limits all the transfers that pass through it."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from streamplan.models.errors import InputError, quote
from streamplan.models.limits import MAX_DEVICE_NUMBER
from streamplan.models.values import count, positive, settle

Groups = Sequence[Sequence[int]]
GROUP_FIELDS = ("groups", "only_within", "not_within")


@lru_cache(maxsize=4096)
def bytes_per_ns(bandwidth_gb_s: float | None) -> Fraction:
    """Return a bandwidth exactly as it is written in decimal. 1 GB/s is a byte a ns."""
    return Fraction(str(bandwidth_gb_s))


def wire_ns(size_bytes: int, bandwidth_gb_s: float | None) -> int:
    """Return the time that these bytes take at that bandwidth, rounded up."""
    rate = bytes_per_ns(bandwidth_gb_s)
    return -(-size_bytes * rate.denominator // rate.numerator)


def show_devices(devices: Sequence[int]) -> str:
    """Name some devices, which are in rising order: `device 3`, `devices 0-7` or `devices 0, 2`."""
    if len(devices) == 1:
        return f"device {devices[0]}"
    is_run = devices[-1] - devices[0] == len(devices) - 1
    return f"devices {devices[0]}-{devices[-1]}" if is_run else f"devices {', '.join(map(str, devices))}"


class Gate(NamedTuple):
    """One direction of a channel, for one group of devices. This is what transfers share."""

    channel: str
    direction: str
    """`out of` or `into`."""
    devices: Sequence[int]
    bandwidth_gb_s: float

    @property
    def title(self) -> str:
        return f"the {self.channel} {self.direction} {show_devices(self.devices)}"


@dataclass(frozen=True, slots=True)
class Channel:
    """Limits what leaves a group of devices to a bandwidth, and likewise what enters it."""

    name: str
    bandwidth_gb_s: float
    groups: Groups = ()
    """Each of these has such a channel of its own. With none, each device has."""
    only_within: Groups = ()
    """If there are any, the channel carries only the transfers that stay within one of these."""
    not_within: Groups = ()
    """Transfers that stay within one of these go another way."""
    _group_of: Sequence[Mapping[int, Sequence[int]]] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        positive(self.bandwidth_gb_s, f"the bandwidth_gb_s of channel {quote(self.name)}")
        settle(self, _group_of=tuple(map(self._settle_groups, GROUP_FIELDS)))

    def _settle_groups(self, name: str) -> dict[int, Sequence[int]]:
        what = f"{name} of channel {quote(self.name)}"
        groups = tuple(
            tuple(sorted(count(device, f"a device in {what}", most=MAX_DEVICE_NUMBER) for device in group))
            for group in getattr(self, name)
        )
        group_of: dict[int, Sequence[int]] = {}
        for group in groups:
            if not group:
                raise InputError(f"{what} has an empty list; name its devices, or drop it")
            for device in group:
                if device in group_of:
                    raise InputError(f"{what} names device {device} twice; keep it in one list")
                group_of[device] = group
        settle(self, **{name: groups})
        return group_of

    @property
    def named_devices(self) -> set[int]:
        return set().union(*self._group_of)

    def gates(self, source: int, target: int) -> Iterator[Gate]:
        """Yield the gates that a transfer passes: out of its sender's group, and into its receiver's."""
        group_of, only_within, not_within = self._group_of
        if target in not_within.get(source, ()) or (only_within and target not in only_within.get(source, ())):
            return
        first, second = (group_of.get(device) if group_of else (device,) for device in (source, target))
        if first != second:
            for direction, group in (("out of", first), ("into", second)):
                if group:
                    yield Gate(self.name, direction, group, self.bandwidth_gb_s)

    def place_of(self, device: int) -> Hashable:
        """Return a value that is equal for two devices if the channel cannot tell them apart."""
        groups = (group_of.get(device, ()) for group_of in self._group_of)
        return tuple(group if len(group) > 1 else len(group) for group in groups)
