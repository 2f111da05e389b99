"""Applies a user's own figures to a preset or a hardware file."""

from dataclasses import replace

from streamplan.formats.bandwidth_table import Pairs
from streamplan.models.hardware import Hardware, Link, Source


def with_measured_links(base: Hardware, pairs: Pairs, origin: str) -> Hardware:
    """Give the hardware exactly a table's devices and links. What the table lacks stays as in `base`."""
    links = {}
    for ends, (bandwidth_gb_s, latency_ns) in pairs.items():
        old = base.links.get(ends) or base.link or Link()
        latency_ns = old.latency_ns if latency_ns is None else latency_ns
        links[ends] = replace(old, bandwidth_gb_s=bandwidth_gb_s or None, latency_ns=latency_ns)
    measured = Source("measured", f"from {origin}")
    kept = Source("assumed", f"as in {base.name}")
    timed = [pair.latency_ns is not None for pair in pairs.values() if pair.bandwidth_gb_s]
    partly = Source("assumed", f"some from {origin}, the rest {kept.note}")
    resized = with_device_count(base, max(map(max, pairs)) + 1)
    sources = {path: source for path, source in resized.sources.items() if not path.startswith(("link.", "links."))}
    sources |= {"device_count": measured, "links.bandwidth_gb_s": measured}
    sources |= {"links.latency_us": kept if not any(timed) else measured if all(timed) else partly}
    sources |= {"links.exclusive": kept, "links.overlap": kept}
    return replace(resized, link=None, links=links, sources=sources)


def with_device_count(base: Hardware, count: int) -> Hardware:
    links = {ends: link for ends, link in base.links.items() if max(ends) < count}
    devices = {at: device for at, device in base.devices.items() if at < count}
    return _edited(replace(base, device_count=count, links=links, devices=devices), "device_count")


def with_memory(base: Hardware, memory_bytes: int) -> Hardware:
    """Give every device the same memory."""
    devices = {at: replace(device, memory_bytes=None) for at, device in base.devices.items()}
    return _edited(replace(base, memory_bytes=memory_bytes, devices=devices), "memory_bytes")


def _edited(hardware: Hardware, path: str) -> Hardware:
    """Drop the source of an edited figure, and rename the hardware so that it does not pass for the original."""
    hardware = replace(hardware, sources={other: source for other, source in hardware.sources.items() if other != path})
    if hardware.name.endswith("-custom"):
        return hardware
    return replace(hardware, name=f"{hardware.name}-custom", description=f"Based on {hardware.name}")
