"""Puts the analyses of one plan together."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from streamplan.analysis.explanation.account import GainAccount, account_for_gain
from streamplan.analysis.explanation.advice import restricted_to_target
from streamplan.analysis.explanation.checklist import CHECKLIST
from streamplan.analysis.explanation.finding import TITLES, Facts, Finding
from streamplan.analysis.explanation.late import Wait, late_ops
from streamplan.analysis.explanation.limits import (
    CriticalPath,
    Floor,
    Limit,
    chain_ns,
    find_floors,
    name_limit,
    split_path,
)
from streamplan.analysis.explanation.resolving import Effort
from streamplan.analysis.explanation.speedups import Speedup, best_speedups
from streamplan.analysis.explanation.symptoms import SYMPTOMS
from streamplan.analysis.explanation.waits import EventKinds, classify_events
from streamplan.analysis.explanation.what_if import Alternatives, try_alternatives
from streamplan.analysis.playback import Playback
from streamplan.costs.describe import describe_durations
from streamplan.models.checker import Verdict
from streamplan.models.graph import Graph
from streamplan.models.plan import Plan
from streamplan.system.collector import collector_relaxed

if TYPE_CHECKING:
    from streamplan.analysis.drift import Drift


@dataclass(frozen=True, slots=True, kw_only=True)
class Explanation:
    """Where a plan's time goes and what would help.

    All times are simulated, and under throughput speak of the period. An invalid plan has only findings.
    """

    verdict: Verdict
    durations: str
    findings: tuple[Finding, ...]
    account: GainAccount | None = None
    limit: Limit | None = None
    floors: tuple[Floor, ...] = ()
    critical_path: CriticalPath | None = None
    """Of the makespan. A period has none."""
    waits: EventKinds | None = None
    late_ops: tuple[Wait, ...] = ()
    chain: tuple[Wait, ...] = ()
    """The causes behind the op that was asked about, if any."""
    op_speedups: tuple[Speedup, ...] = ()
    type_speedups: tuple[Speedup, ...] = ()
    alternatives: Alternatives | None = None
    recorded_bound_ns: int | None = None
    """What the plan's own solve claimed, if the graph, the hardware and the time are still those. It is not checked."""
    broken_promise: str | None = None
    """Why `check` refuses the plan, though it runs."""
    original_single_stream_ns: int | None = None
    """As recorded, for the graph before the solve fused, split or compressed it. The account is of the graph after."""
    drift: "Drift | None" = None
    """Against a measured run, if one was given."""

    @property
    def valid(self) -> bool:
        return self.verdict.valid

    @property
    def value_ns(self) -> int:
        return self.verdict.value_ns

    def finding(self, check: str) -> Finding:
        return {finding.id: finding for finding in self.findings}[check]


def explain_playback(
    playback: Playback, effort: Effort | None = None, progress: Callable[[float, str], None] | None = None
) -> Explanation:
    stored = playback.stored_result
    with collector_relaxed(len(playback.graph.ops)):
        waits, data_events = classify_events(playback)
        account = account_for_gain(playback, data_events)
        longest_ns = chain_ns(playback)
        floors = find_floors(playback, longest_ns)
        by_op, by_type = best_speedups(playback)
        facts = Facts(
            playback=playback,
            value_ns=account.rungs[-1].value_ns,
            chain_ns=longest_ns,
            account=account,
            waits=waits,
            limit=name_limit(playback, floors, account),
            alternatives=try_alternatives(playback, effort or Effort(), progress or (lambda *_: None)),
        )
        return Explanation(
            verdict=playback.verdict,
            durations=describe_durations(playback.graph),
            findings=tuple(restricted_to_target(check(facts), playback) for check in (*CHECKLIST, *SYMPTOMS)),
            account=account,
            limit=facts.limit,
            floors=floors,
            critical_path=None if playback.is_throughput else split_path(playback),
            waits=waits,
            late_ops=late_ops(playback),
            op_speedups=by_op,
            type_speedups=by_type,
            alternatives=facts.alternatives,
            recorded_bound_ns=stored.lower_bound_ns if stored and not stored.streams_kept else None,
            broken_promise=playback.broken_promise,
            original_single_stream_ns=playback.original_single_stream_ns,
        )


def explain_invalid(graph: Graph, plan: Plan, verdict: Verdict) -> Explanation:
    """Explain a plan that cannot run: the `stall` symptom is found, and every other check is skipped."""
    reason = verdict.reason or ""
    one_device = "device" not in reason and "transfer" not in reason
    advice = "solve --keep-streams PLAN" if one_device and "no event makes" in reason else "solve --output NEW_PLAN"
    named = {name for stream in plan.streams for name in stream.ops}
    if plan.graph_digest not in (None, graph.digest) and named != set(graph.index):
        is_derived = plan.request is not None and plan.request.may_derive
        advice = f"explain {'PLAN.graph.json' if is_derived else 'THE_GRAPH_THAT_WAS_SOLVED'} PLAN"
    findings = (
        Finding(check, "found", reason, advice) if check == "stall" else Finding(check, "skipped", "it cannot run")
        for check in TITLES
    )
    return Explanation(verdict=verdict, durations=describe_durations(graph), findings=tuple(findings))
