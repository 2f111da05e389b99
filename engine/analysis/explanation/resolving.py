"""Solves a plan's problem again, briefly and with a seed, as it is and on changed hardware."""

import math
import warnings
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any

from streamplan.analysis.playback import Playback
from streamplan.driver.errors import Interrupted
from streamplan.driver.solve import solve_graph
from streamplan.models.checker import check_plan
from streamplan.models.errors import StreamplanError, StreamplanWarning
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan
from streamplan.models.request import Request
from streamplan.models.targets import labelled_for
from streamplan.models.usage import overflow

DEFAULT_WORK = 1500
MAX_RESOLVED_OPS = 5000
"""Ops times devices. Above it first plans alone take seconds, so nothing is solved again unless a limit is given."""


def is_large(playback: Playback) -> bool:
    return len(playback.graph.ops) * playback.verdict.devices > MAX_RESOLVED_OPS


@dataclass(frozen=True, slots=True, kw_only=True)
class Effort:
    """The limits for all re-solves together. With no limit, a small amount of work, so that results repeat."""

    resolve: bool = True
    time_limit_s: float | None = None
    work_limit: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        Request(time_limit_s=self.time_limit_s, work_limit=self.work_limit, seed=self.seed)  # It refuses bad ones.

    def refusal(self, playback: Playback) -> str | None:
        """Say why nothing is solved again, or return None."""
        if not self.resolve:
            return "re-solving is off"
        if is_large(playback) and self.time_limit_s is None and self.work_limit is None:
            return "a problem this large is solved again only by explain with --time-limit or --work-limit"
        return None


class Resolver:
    """Solves again under the plan's own rules and device count, giving each of `solves` solves the same effort."""

    def __init__(self, playback: Playback, effort: Effort, solves: int) -> None:
        verdict, promised = playback.verdict, playback.plan.request or Request(capacity="queue")
        cap = max(verdict.streams, min(promised.streams[-1], 8))
        self.graph = labelled_for(promised.target, playback.graph, cap)
        self._deadline = monotonic() + (effort.time_limit_s or math.inf)
        by_time = effort.time_limit_s is not None
        self.request = Request(
            streams={verdict.streams, cap, *(k for k in (1, 2, 4) if k < cap and verdict.devices == 1)},
            devices=max(1, verdict.devices),
            objective=promised.objective,
            capacity=promised.capacity,
            core_limits=promised.core_limits,
            order=promised.order,
            reserve_bytes=promised.reserve_bytes,
            ignore_activations=promised.ignore_activations,
            group_layers=promised.group_layers,
            time_limit_s=(effort.time_limit_s or 0) / solves if by_time else None,
            work_limit=None if by_time else max(1, (effort.work_limit or DEFAULT_WORK) // solves),
            workers=None if by_time else 1,
            seed=effort.seed,
            noise=0,
        )

    def solve(self, hardware: Hardware, **changes: Any) -> Plan:
        """Solve once.

        None begins after the time limit, as a solve always makes a first plan however long that takes.
        """
        if monotonic() > self._deadline:
            raise StreamplanError("the time limit was used up")
        try:
            with warnings.catch_warnings(action="ignore", category=StreamplanWarning):
                return solve_graph(self.graph, hardware, replace(self.request, **changes))
        except Interrupted:
            raise KeyboardInterrupt from None

    def value_ns(self, hardware: Hardware, plan: Plan, devices: int) -> int | None:
        """Score a plan on this hardware. Return None if it breaks the rules there, or uses over `devices` devices."""
        asked = self.request
        verdict = check_plan(
            self.graph,
            hardware,
            plan,
            capacity=asked.capacity,
            order=asked.order,
            objective=asked.objective,
            with_usage=not asked.ignore_activations,
        )
        return verdict.value_ns if verdict and verdict.devices <= devices and not overflow(verdict.usage) else None
