"""Describes hardware in tables: the presets, one chip's figures with their sources, and its links."""

import json
from collections.abc import Mapping

from streamplan.formats.hardware_json import figures, roofline_to_json
from streamplan.models.hardware import Hardware
from streamplan.models.limits import MAX_DEVICES
from streamplan.models.values import show_us
from streamplan.reporting.sections import Table


def presets_table(presets: Mapping[str, Hardware]) -> Table:
    rows = [["preset", "pools", "hand-over", "description"]]
    for name, hardware in presets.items():
        pools = ", ".join(f"{size} {pool}" for pool, size in hardware.resources.items())
        about = hardware.description if name == hardware.name else f"the same as {hardware.name}"
        rows.append([name, pools, show_us(hardware.event_latency_ns + hardware.event_wait_ns), about])
    return Table(rows)


def figures_table(hardware: Hardware) -> Table:
    rows = [["figure", "value", "kind", "source"]]
    for path, value, source in figures(hardware):
        shown = value if isinstance(value, str) else json.dumps(value)
        rows.append([path, shown, *((source.kind, source.note) if source else ("given", ""))])
    return Table(rows, caption=f"{hardware.name}: {hardware.description}" if hardware.description else hardware.name)


def constants_tables(hardware: Hardware) -> list[Table]:
    """Tabulate the fitted constants of kernels and of collectives, if the hardware has any."""
    rates, tables = roofline_to_json(hardware.roofline) if hardware.roofline else {}, []
    for field in ("families", "collectives"):
        if rows := rates.get(field):
            titles = list(next(iter(rows.values())))
            cells = [[name, *(f"{value:g}" for value in row.values())] for name, row in rows.items()]
            tables.append(Table([[f"roofline.{field}", *titles], *cells], numeric=titles))
    return tables


def links_table(hardware: Hardware) -> Table:
    """Tabulate bandwidth and latency, with senders down and receivers across.

    Neighbouring devices with the same links share a row and a column.
    """
    count, links = hardware.device_count, hardware.link_between
    devices = range(count) if count and count <= MAX_DEVICES else sorted({at for ends in hardware.links for at in ends})

    def alike(a: int, b: int) -> bool:
        others = (at for at in devices if at not in (a, b))
        same = all((links(a, at), links(at, a)) == (links(b, at), links(at, b)) for at in others)
        return b == a + 1 and same and links(a, b) == links(b, a)

    runs: list[list[int]] = []
    for device in devices:
        if not runs or not alike(runs[-1][-1], device):
            runs.append([])
        runs[-1].append(device)

    def cell(source: int, target: int) -> str:
        if source == target:
            return "-"
        return f"{link.bandwidth_gb_s:g} ({link.latency_ns / 1000:g})" if (link := links(source, target)) else "none"

    names = [f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs]
    rows = [[f"from {name}", *(cell(run[0], to[-1]) for to in runs)] for name, run in zip(names, runs, strict=True)]
    return Table([["GB/s (latency us)", *(f"to {name}" for name in names)], *rows])
