"""Finds the ops, and types of op, that would help most if they ran twice as fast under the same plan."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from streamplan.analysis.playback import Playback
from streamplan.analysis.rerun import value_ns, varied
from streamplan.models.throughput import loads

TOP = 5
TRIAL_TASKS = 150_000
"""Tasks to simulate for one ranking. At least `TOP` candidates are tried, whatever the size."""


@dataclass(frozen=True, slots=True)
class Speedup:
    name: str
    """Of an op, or of a type."""
    ops: int
    duration_ns: int
    saved_ns: int


def best_speedups(playback: Playback) -> tuple[tuple[Speedup, ...], tuple[Speedup, ...]]:
    """Rank single ops, and types of op. Candidates are on the critical path, or for a period on the busiest device."""
    ops, device_of = playback.graph.ops, playback.placement.device_of
    if playback.is_throughput:
        load = loads(playback.execution)
        critical = {op for op, device in enumerate(device_of) if load.device_ns[device] == load.period_ns}
    else:
        critical = {step.task for step in playback.critical_path if step.task < len(ops)}
    types: dict[str, list[int]] = defaultdict(list)
    for at, op in enumerate(ops):
        if op.type:
            types[op.type].append(at)
    singles = {ops[at].name: [at] for at in sorted(critical)}
    return _ranked(playback, singles, critical), _ranked(playback, types, critical)


def _ranked(playback: Playback, groups: Mapping[str, Sequence[int]], critical: set[int]) -> tuple[Speedup, ...]:
    """Rank groups of ops by what halving their durations saves.

    A group saves at most what it takes off the critical ops, so the search stops when that cannot enter the top.
    """
    duration, now_ns = playback.placement.duration_ns, playback.value_ns
    ceiling = {name: sum(duration[op] // 2 for op in group if op in critical) for name, group in groups.items()}
    trials = max(TOP, TRIAL_TASKS // max(1, len(playback.execution.before)))
    found: list[Speedup] = []
    for name in sorted(ceiling, key=lambda name: -ceiling[name])[:trials]:
        if ceiling[name] <= (found[TOP - 1].saved_ns if len(found) >= TOP else 0):
            break
        faster = list(duration)
        for op in groups[name]:
            faster[op] -= duration[op] // 2
        if (saved_ns := now_ns - value_ns(varied(playback.execution, duration_ns=faster), playback.is_throughput)) > 0:
            found.append(Speedup(name, len(groups[name]), sum(duration[op] for op in groups[name]), saved_ns))
            found.sort(key=lambda speedup: -speedup.saved_ns)
    return tuple(found[:TOP])
