"""Compares a plan's simulated run with a profile of the real one."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from streamplan.analysis.drift.account import Accounting, DriftAccount, EventCosts, OpDrift, WaitDrift, event_costs
from streamplan.analysis.drift.adherence import Adherence, adherence
from streamplan.analysis.drift.waits import MeasuredWaits
from streamplan.analysis.launch_order import launch_order
from streamplan.analysis.playback import Playback
from streamplan.models.errors import InputError, listing
from streamplan.profiles.device.tasks import OWN_SOURCE
from streamplan.profiles.observed import Observed, Span, observe

TOLERANCE_NS = 1000
"""Profilers round their times, some to a microsecond, so a smaller overlap proves nothing."""
LEAST_SEEN = 0.25
"""Of the predicted time of all ops."""


@dataclass(frozen=True)
class Drift:
    """How a measured run differs from a plan's prediction.

    Tasks are numbered as in the playback. Times are measured, from the start of one typical step.
    """

    start_ns: Sequence[int | None] = field(repr=False)
    finish_ns: Sequence[int | None] = field(repr=False)
    makespan_ns: int
    predicted_ns: int
    resimulated_ns: int
    """The plan simulated with the measured durations of its ops."""
    account: DriftAccount
    ops: Sequence[OpDrift] = field(repr=False)
    waits: Sequence[WaitDrift] = field(repr=False)
    """All on the measured critical path that differ from the prediction, the largest first."""
    critical_path: Sequence[int] = field(repr=False)
    event_costs: EventCosts | None
    adherence: Adherence = field(repr=False)
    missing: Sequence[int] = field(repr=False)
    """Ops that should take time, and are neither in the profile nor in one of its fused kernels."""
    observed: Observed = field(repr=False)
    playback: Playback = field(repr=False)

    @property
    def apportioned(self) -> bool:
        """Only whole segments were timed, and their ops share that time."""
        return self.observed.source == OWN_SOURCE


def load_drift(playback: Playback, measured: str | os.PathLike[str]) -> Drift:
    """Compare a playback with a measured run.

    `measured` is a profile with start times, or its folder. Raises `InputError` if it is of another graph.
    """
    graph = playback.graph
    observed = observe(graph, measured, playback.verdict.devices, [launch_order(graph, playback.plan)])
    missing = _missing(playback, observed, measured)
    tolerance_ns = 0 if observed.source == OWN_SOURCE else TOLERANCE_NS
    spans: list[Span | None] = [observed.ops.get(op.name) for op in graph.ops]
    kept = adherence(playback, spans, tolerance_ns)
    sent = {} if kept.moved else observed.transfers  # Those of another plan have other numbers.
    spans += [sent.get(f"transfer {number}") for number in range(len(playback.plan.transfers))]
    waits = MeasuredWaits(playback, spans, observed.strays, kept.applied is not False, tolerance_ns)
    accounting = Accounting(playback, spans, observed, waits)
    return Drift(
        start_ns=tuple(span.start_ns if span else None for span in spans),
        finish_ns=tuple(span.finish_ns if span else None for span in spans),
        makespan_ns=observed.length_ns,
        predicted_ns=playback.timeline.makespan_ns,
        resimulated_ns=accounting.again.makespan_ns,
        account=accounting.account,
        ops=tuple(accounting.ops()),
        waits=tuple(accounting.waits),
        critical_path=tuple(wait.task for wait in accounting.path),
        event_costs=None if kept.applied is False else event_costs(playback, waits),
        adherence=kept,
        missing=tuple(missing),
        observed=observed,
        playback=playback,
    )


def _missing(playback: Playback, observed: Observed, path: object) -> list[int]:
    """List the ops that should take time and are not in the profile, the longest first. Raise if most are missing."""
    ops, durations_ns = playback.graph.ops, playback.placement.duration_ns
    absent = (at for at, op in enumerate(ops) if op.name not in observed.ops and op.name not in observed.fused)
    missing = sorted((at for at in absent if durations_ns[at]), key=lambda at: -durations_ns[at])
    if not observed.ops or sum(durations_ns[at] for at in missing) > (1 - LEAST_SEEN) * sum(durations_ns):
        names = listing([ops[at].name for at in missing[:3]] or [op.name for op in ops[:3]])
        raise InputError(f"{path}: it lacks most of the graph's work, such as {names}; give a profile of this graph")
    return missing
