"""Describes a plan's devices at a glance: each one's layers and memory, and what it sends to whom."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby

from streamplan.analysis.playback import Playback
from streamplan.heuristics.mapping.layers import layer_names
from streamplan.models.values import counted, show_bytes
from streamplan.reporting.sections import Section, Table, TaskName
from streamplan.reporting.text import in_bytes, in_us

MOST_TRANSFERS, MOST_NAMED = 200, 8


def sections(playback: Playback) -> list[Section]:
    found = [Section("Devices", [_devices(playback)])]
    if count := len(playback.plan.transfers):
        cut = [f"These are the {MOST_TRANSFERS} largest of {count:,}."] * (count > MOST_TRANSFERS)
        found.append(Section("Transfers", [*cut, _transfers(playback)]))
    return found


def _devices(playback: Playback) -> Table:
    graph = playback.graph
    layers = layer_names([op.name for op in graph.ops])
    sizes = Counter(layer for op in graph.order if (layer := layers[op]))
    ops_on: dict[int, list[int]] = defaultdict(list)
    for op in graph.order:
        ops_on[playback.placement.device_of[op]].append(op)
    sent: dict[int, Counter[int]] = defaultdict(Counter)
    for transfer, size in zip(playback.plan.transfers, playback.execution.transfer_bytes, strict=True):
        sent[transfer.source][transfer.target] += size
    numeric = ["busy us", "weights and state", "peak activations", "of memory"]
    rows = [["device", "runs", *numeric, "sends to"]]
    for use in playback.verdict.usage:
        ops = ops_on[use.device]
        held = _layers(Counter(layer for op in ops if (layer := layers[op])), sizes)
        others = [graph.ops[op].name for op in ops if not layers[op]]
        held += others if len(others) < 3 else [f"{counted(len(others), 'op')} from {others[0]} to {others[-1]}"]
        peers = [f"{peer} ({show_bytes(size)})" for peer, size in sent[use.device].most_common()]
        memory = map(in_bytes, (use.resident_bytes, use.peak_activation_bytes, use.memory_bytes))
        rows.append([str(use.device), _some(held), in_us(use.busy_ns), *memory, _some(peers)])
    return Table(rows, numeric)


def _layers(held: Mapping[str, int], sizes: Mapping[str, int]) -> list[str]:
    """Name the layers of which a device has ops. Neighbours that it has whole, or equal parts of, make one range."""
    named = []
    for (ops, size), group in groupby(sizes, lambda layer: _part(held.get(layer, 0), sizes[layer])):
        if ops:
            first, *rest = group
            part = f" ({ops} of {size} ops{' each' * bool(rest)})" * (ops < size)
            named.append(" to ".join([first, *rest[-1:]]) + part)
    return named


def _part(ops: int, size: int) -> tuple[int, int]:
    return (1, 1) if ops == size else (ops, size)


def _some(items: Sequence[str]) -> str:
    more = len(items) - MOST_NAMED
    return ", ".join(items[:MOST_NAMED]) + f" and {more} more" * (more > 0)


def _transfers(playback: Playback) -> Table:
    ops, sizes, timeline = len(playback.graph.ops), playback.execution.transfer_bytes, playback.timeline
    largest = sorted(range(len(sizes)), key=lambda number: -sizes[number])[:MOST_TRANSFERS]
    rows = [["tensor", "from", "to", "size", "leaves us", "takes us"]]
    for number in sorted(largest, key=lambda at: (playback.plan.transfers[at].source, timeline.start_ns[ops + at])):
        transfer, task = playback.plan.transfers[number], ops + number
        times = in_us(timeline.start_ns[task]), in_us(playback.execution.duration_ns[task])
        ends = str(transfer.source), str(transfer.target)
        rows.append([TaskName.of(playback.cargo[number], task), *ends, show_bytes(sizes[number]), *times])
    return Table(rows, rows[0][1:])
