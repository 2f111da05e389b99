"""Builds the hardware of a machine from the kinds of its links, with the rates that the presets give such links."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from streamplan.catalog.cuda import GPUS
from streamplan.catalog.edits import with_device_count, with_memory
from streamplan.catalog.presets import is_preset, preset
from streamplan.formats.smi_output import Wiring
from streamplan.models.channels import GROUP_FIELDS, Channel
from streamplan.models.errors import listing, quote, warn
from streamplan.models.hardware import Hardware, Link, Source

_PCIE_KINDS = ("PIX", "PXB", "PHB", "NODE", "SYS", "SOC", "NA")
_BETWEEN_SOCKETS = ("SYS", "SOC", "NA")
_PRESET_WITH = {"HCCS": "ascend-910b-x8", "HCCS_SW": "ascend-910-9392", "UB": "ascend-950pr-9579"}
"""By kind of link: a preset that has such links, and their port."""
_NVLINK_GB_S = 25
"""One NVLink from the V100 to the H100, in one direction."""


def wired_hardware(wiring: Wiring, base: Hardware | None, origin: str) -> Hardware:
    """Give the hardware exactly the machine's devices, links and channels. With no `base`, the chip's name picks it."""
    chip = base or _chip(wiring, origin)
    rates = _Rates(wiring, chip)
    if "NA" in wiring.kinds.values():
        warn(f"{origin}: NA is an unknown link, and is read as PCIe between CPU sockets")
    links = {ends: rates.link(kind) for ends, kind in wiring.kinds.items()}
    common = next((link for link, _ in Counter(links.values()).most_common(1)), None)
    built = replace(
        with_device_count(replace(chip, channels=()), wiring.count),
        description=f"{wiring.count} of {wiring.names[0] if wiring.names else chip.name}, from {origin}",
        link=common,
        links={ends: link for ends, link in links.items() if link != common},
        channels=_channels(wiring, rates),
        devices_per_node=wiring.count,
    )
    if wiring.memory_bytes and base is None:
        built = replace(with_memory(built, wiring.memory_bytes), description=built.description)
    return replace(built, sources=_sources(built, origin))


def _sources(hardware: Hardware, origin: str) -> dict[str, Source]:
    seen, usual = Source("measured", f"from {origin}"), Source("assumed", "as in the presets, for this kind of link")
    sources = {path: one for path, one in hardware.sources.items() if not path.startswith(("link", "channels."))}
    sources |= {"device_count": seen, "devices_per_node": seen}
    if hardware.memory_bytes is not None:
        sources.setdefault("memory_bytes", seen)
    for section in filter(lambda name: getattr(hardware, name), ("link", "links")):
        fields = "bandwidth_gb_s", "latency_us", "launch_us", "exclusive", "overlap"
        sources |= {f"{section}.{field}": usual for field in fields}
    for channel in hardware.channels:
        sources[f"channels.{channel.name}.bandwidth_gb_s"] = usual
        sources |= {f"channels.{channel.name}.{field}": seen for field in GROUP_FIELDS if getattr(channel, field)}
    return sources


def _chip(wiring: Wiring, origin: str) -> Hardware:
    """Pick the preset of the named chip, or else the likeliest, with a warning."""
    name, kinds = next(iter(wiring.names), ""), set(wiring.kinds.values())
    if len(wiring.names) > 1:
        warn(f"{origin}: the devices differ ({listing(wiring.names)}); all are taken to be like the first")
    if wiring.is_nvidia:
        words = re.findall(r"[a-z0-9]+", name.lower())
        known = next((gpu for gpu in GPUS if gpu.removeprefix("cuda-") in words), None)
        is_newer = "NV18" in kinds or any(re.fullmatch(r"g?[hb][0-9]{2,3}", word) for word in words)
        guess = known or ("cuda-h100" if is_newer else "cuda-a100")
        known = None if {"pcie", "nvl"} & set(words) else known  # The presets are the SXM parts.
    else:
        name = "910B-gen1" if name == "910B" else name
        known = name if is_preset(name) else None
        likely = [name[:5], *(chip for kind, chip in _PRESET_WITH.items() if kind in kinds - {"HCCS"})]
        likely += ["ascend-910-9392"] * ("SIO" in kinds) + ["ascend-910b"]
        guess = known or next(filter(is_preset, likely))
    chip = preset(guess)
    if not known:
        cause = f"no preset is a {quote(name)}" if name else "it does not name the chip"
        warn(f"{origin}: {cause}, so each device is a {chip.name}; to change that, name a preset or a hardware file")
    return chip


class _Rates:
    """The link of each kind, on one machine."""

    def __init__(self, wiring: Wiring, chip: Hardware) -> None:
        self.wiring = wiring
        name = chip.name.removesuffix("-custom")
        self._gpu_name = next((gpu for gpu in GPUS if name.startswith(gpu)), "cuda-a100")
        box = preset("cuda-a100-pcie-x8" if wiring.is_nvidia else "ascend-910b-pcie-x8").link
        assert box is not None and box.bandwidth_gb_s is not None
        generation, lanes = wiring.pcie or (5 if GPUS[self._gpu_name].relative == "cuda-h100" else 4, 16)
        self._pcie, self.pcie_gb_s = box, box.bandwidth_gb_s * 2 ** (generation - 4) * lanes / 16

    def link(self, kind: str) -> Link:
        if kind in _PCIE_KINDS:
            return replace(self._pcie, bandwidth_gb_s=self.pcie_gb_s / (2 if kind in _BETWEEN_SOCKETS else 1))
        like = preset("ascend-910-9392-x16" if kind == "SIO" else _PRESET_WITH.get(kind, self._gpu_name)).link
        assert like is not None
        return replace(like, bandwidth_gb_s=self._nvlinks_gb_s(int(kind[2:]))) if kind.startswith("NV") else like

    def port_gb_s(self) -> float | None:
        """Return what all of a device's direct links carry together. On a switch, each peer shows every NVLink."""
        kinds = self.wiring.kinds
        if like := [preset(_PRESET_WITH[kind]) for kind in _PRESET_WITH.keys() & kinds.values()]:
            return max(hardware.channels[0].bandwidth_gb_s for hardware in like)
        bonds = {ends: int(kind[2:]) for ends, kind in kinds.items() if kind.startswith("NV")}
        if not bonds:
            return None
        total = max(sum(size for ends, size in bonds.items() if ends[0] == at) for at in range(self.wiring.count))
        fitted = self.wiring.nvlinks or GPUS[self._gpu_name].link_gb_s // _NVLINK_GB_S
        is_switched = total > fitted and len(set(bonds.values())) == 1
        return self._nvlinks_gb_s(max(bonds.values()) if is_switched else total)

    def _nvlinks_gb_s(self, count: int) -> float:
        """Return what so many NVLinks achieve. The tool's rate of one includes up to 7% of coding, which is dropped."""
        gpu, rate = GPUS[self._gpu_name], self.wiring.nvlink_gb_s or _NVLINK_GB_S
        if rate % _NVLINK_GB_S < 0.07 * rate:
            rate -= rate % _NVLINK_GB_S
        return round(count * rate * gpu.achieved_share, 2)


def _groups(wiring: Wiring, joins: Callable[[str], bool]) -> list[list[int]]:
    """Group the devices that such links join, directly or through others."""
    group = list(range(wiring.count))
    for (first, second), kind in wiring.kinds.items():
        if joins(kind) and group[first] != group[second]:
            kept, dropped = sorted((group[first], group[second]))
            group = [kept if own == dropped else own for own in group]
    return [[device for device, own in enumerate(group) if own == number] for number in sorted(set(group))]


def _several(groups: Sequence[list[int]]) -> list[list[int]]:
    return [group for group in groups if len(group) > 1]


def _channels(wiring: Wiring, rates: _Rates) -> list[Channel]:
    direct = _several(_groups(wiring, lambda kind: kind not in _PCIE_KINDS))
    is_all_direct = [len(group) for group in direct] == [wiring.count]
    channels = []
    if port_gb_s := rates.port_gb_s():
        cards = _several(_groups(wiring, "SIO".__eq__))
        channels.append(Channel("port", port_gb_s, only_within=[] if is_all_direct else direct, not_within=cards))
    if is_all_direct or wiring.count == 1:
        return channels
    channels.append(Channel("PCIe slot", rates.pcie_gb_s, not_within=direct))
    switches = _groups(wiring, ("PIX", "PXB").__contains__)
    if 1 < len(switches) < wiring.count:
        channels.append(Channel("PCIe switch", rates.pcie_gb_s, _several(switches), not_within=direct))
    if len(sockets := _groups(wiring, lambda kind: kind not in _BETWEEN_SOCKETS)) > 1:
        channels.append(Channel("link between sockets", rates.pcie_gb_s / 2, sockets))
    return channels
