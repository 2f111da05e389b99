"""Describes a sweep over device counts, and a plan's load on each device."""

from collections.abc import Sequence
from itertools import groupby

from streamplan.models.result import DeviceUse, Replicas, Result, SweepRow
from streamplan.models.values import counted
from streamplan.reporting import uncertainty
from streamplan.reporting.sections import Table
from streamplan.reporting.text import in_bytes, in_us, percent


def _widest(result: Result) -> list[SweepRow]:
    """Pick, for each count of devices, the row with the largest cap on streams."""
    return [list(rows)[-1] for _, rows in groupby(result.sweep, key=lambda row: row.devices)]


def _share(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.0%}"


def sweep_table(result: Result) -> Table:
    widest = _widest(result)
    baselines = sorted({name for row in widest for name in row.baselines_ns})
    value = "makespan us" if result.period_ns is None else "period us"
    header = ["devices", "used", "K", value, "efficiency", "moved", "balance", "memory", "gap", *baselines, "status"]
    rows = [
        [
            *(str(number or "-") for number in (row.devices, row.devices_used, row.streams_used)),
            in_us(row.value_ns),
            _share(row.efficiency),
            in_bytes(row.moved_bytes),
            _share(row.balance),
            in_bytes(row.peak_memory_bytes),
            percent(row.gap),
            *(in_us(row.baselines_ns.get(name)) for name in baselines),
            uncertainty.status(result, row.status),
        ]
        for row in widest
    ]
    best = next((at for at, row in enumerate(widest) if row.value_ns == result.value_ns), None)
    return Table([header, *rows], header[:-1], best)


def usage_table(usage: Sequence[DeviceUse]) -> Table:
    header = ["device", "busy us", "weights and state", "peak activations", "of memory", "sent"]
    rows = [
        [
            str(use.device),
            in_us(use.busy_ns),
            *map(in_bytes, (use.resident_bytes, use.peak_activation_bytes, use.memory_bytes, use.sent_bytes)),
        ]
        for use in usage
    ]
    return Table([header, *rows], header)


def findings(result: Result) -> list[str]:
    widest = _widest(result)
    refused = [row for row in widest if row.value_ns is None]
    lines = [f"No plan on {counted(row.devices, 'device')}: {row.reason}." for row in refused[:1] + refused[1:][-1:]]
    if result.devices_worth_having and len(widest) - len(refused) > 1:
        enough = counted(result.devices_worth_having, "device")
        lines.append(f"Worth having: {enough}. More win at most 5% in this sweep.")
    return lines


def better_replicas(result: Result) -> Replicas | None:
    """The copies of a smaller plan that beat the result's own, on the most devices of the sweep."""
    return result.sweep[-1].replicas if result.sweep else None
