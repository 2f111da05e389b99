"""Applies a user's own figures to a preset or a hardware file."""

from dataclasses import replace

from streamplan.formats.bandwidth_table import Pairs
from streamplan.models.channels import Channel
from streamplan.models.costs import Roofline
from streamplan.models.hardware import Hardware, Link, Source


def with_measured_links(base: Hardware, pairs: Pairs, origin: str) -> Hardware:
    """Give the hardware exactly a table's devices and links. What the table lacks stays as in `base`."""
    links = {}
    for ends, (bandwidth_gb_s, latency_ns) in pairs.items():
        old = base.links.get(ends) or base.link or Link()
        if latency_ns is not None:  # A measured latency includes the launch.
            old = replace(old, latency_ns=latency_ns, launch_ns=0)
        links[ends] = replace(old, bandwidth_gb_s=bandwidth_gb_s or None)
    measured = Source("measured", f"from {origin}")
    kept = Source("assumed", f"as in {base.name}")
    timed = [pair.latency_ns is not None for pair in pairs.values() if pair.bandwidth_gb_s]
    partly = Source("assumed", f"some from {origin}, the rest {kept.note}")
    resized = with_device_count(base, max(map(max, pairs)) + 1)
    sources = {path: source for path, source in resized.sources.items() if not path.startswith(("link.", "links."))}
    sources |= {"device_count": measured, "links.bandwidth_gb_s": measured}
    sources |= {"links.latency_us": kept if not any(timed) else measured if all(timed) else partly}
    sources |= {"links.exclusive": kept, "links.overlap": kept}
    if any(link.launch_ns for link in links.values()):
        sources["links.launch_us"] = kept
    return _with_room_for_links(replace(resized, link=None, links=links, sources=sources))


def _with_room_for_links(hardware: Hardware) -> Hardware:
    """Widen each channel that is slower than a link that was measured through it."""
    channels, sources = [], dict(hardware.sources)
    for channel in hardware.channels:
        through = (link.bandwidth_gb_s or 0 for ends, link in hardware.links.items() if any(channel.gates(*ends)))
        if (fastest := max(through, default=0)) > channel.bandwidth_gb_s:
            sources[f"channels.{channel.name}.bandwidth_gb_s"] = Source("assumed", "the fastest link through it")
        channels.append(replace(channel, bandwidth_gb_s=max(fastest, channel.bandwidth_gb_s)))
    return replace(hardware, channels=channels, sources=sources)


def with_device_count(base: Hardware, count: int) -> Hardware:
    links = {ends: link for ends, link in base.links.items() if max(ends) < count}
    devices = {at: device for at, device in base.devices.items() if at < count}
    channels = [narrowed for channel in base.channels if (narrowed := _on_first(channel, count))]
    return _edited(replace(base, device_count=count, links=links, devices=devices, channels=channels), "device_count")


def _on_first(channel: Channel, count: int) -> Channel | None:
    """Keep a channel to the first devices. Return None if none of them has it."""
    groups, only_within, not_within = (
        [kept for group in groups if (kept := [device for device in group if device < count])]
        for groups in (channel.groups, channel.only_within, channel.not_within)
    )
    if (channel.groups and not groups) or (channel.only_within and not only_within):
        return None
    return replace(channel, groups=groups, only_within=only_within, not_within=not_within)


def with_memory(base: Hardware, memory_bytes: int) -> Hardware:
    """Give every device the same memory."""
    devices = {at: replace(device, memory_bytes=None) for at, device in base.devices.items()}
    return _edited(replace(base, memory_bytes=memory_bytes, devices=devices), "memory_bytes")


def with_measured_rates(base: Hardware, rates: Roofline, origin: str) -> Hardware:
    """Give the hardware a calibrated roofline, and mark the tables that changed as measured."""
    changed = (name for name in ("families", "collectives") if getattr(rates, name) != getattr(base.roofline, name))
    sources = {f"roofline.{name}": Source("measured", f"inferred: fitted to {origin}") for name in changed}
    sources["roofline.error"] = Source(
        "measured", "inferred: on shapes that the fit left out; for totals, no less than before"
    )
    edited = _edited(replace(base, roofline=rates), "roofline.error")
    return replace(edited, sources={**edited.sources, **sources})


def _edited(hardware: Hardware, path: str) -> Hardware:
    """Drop the source of an edited figure, and rename the hardware so that it does not pass for the original."""
    hardware = replace(hardware, sources={other: source for other, source in hardware.sources.items() if other != path})
    if hardware.name.endswith("-custom"):
        return hardware
    return replace(hardware, name=f"{hardware.name}-custom", description=f"Based on {hardware.name}")
