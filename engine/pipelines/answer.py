"""What all kinds of pipeline share: the question, the protocol of an answer, budget phases and the final check."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol

from streamplan.costs.describe import describe_durations
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.event_ids import with_event_ids
from streamplan.models.checker import check_plan
from streamplan.models.errors import InvalidPlanError
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.limits import MAX_CAP
from streamplan.models.plan import Plan
from streamplan.models.request import Capacity, Request
from streamplan.models.result import Result, Status
from streamplan.reporting.sections import Section

MAX_WRITTEN_OPS = 20_000
"""Of a longer run, only the first items are unrolled."""


@dataclass(frozen=True, slots=True)
class Question:
    """The user's options for a pipeline of any kind."""

    hardware: Hardware | None
    """The user's choice, which beats the file's."""
    dims: Mapping[str, int]
    """Whole numbers that override the file's, such as `iterations`."""
    limits: Request
    """Its time or work limit, seed and workers are for the whole answer."""
    progress: Callable[[float, str], None]

    def budget(self) -> Budget:
        return Budget(self.limits.time_limit_s, self.limits.work_limit, self.limits.seed, self.limits.workers or 1)


class PipelineAnswer(Protocol):
    """The result for a pipeline of any kind. Each kind has its own figures besides."""

    @property
    def failure(self) -> str | None:
        """What was asked for and cannot be had, such as a deadline."""

    def unrolled(self) -> tuple[Graph, Plan]:
        """Return the answer as an ordinary graph and a checked plan; of a long run, only the first items."""

    def sections(self) -> Sequence[Section]:
        """Describe the answer in sentences and tables, with the verdict last."""

    def to_json(self) -> dict[str, Any]: ...


@contextmanager
def phase(budget: Budget, amount: float) -> Iterator[Budget]:
    """Give one phase of a search at most `amount` of the budget, and take back what it leaves."""
    yield (portion := budget.portion(amount))
    budget.refund(portion)


def status_of(makespan_ns: int, bound_ns: int | None) -> Status:
    return "optimal" if makespan_ns == bound_ns else "feasible"


def scored(graph: Graph, plan: Plan, bound_ns: int | None, capacity: Capacity) -> Plan:
    """Check and simulate an unrolled plan, and add the event ids and the record that a solved plan has."""
    assert graph.hardware is not None
    if not (verdict := check_plan(graph, graph.hardware, plan, capacity=capacity, with_usage=True)):
        raise InvalidPlanError(f"the unrolled plan is not valid: {verdict.reason}")
    durations = [op.duration_ns for op in graph.ops if op.duration_ns]
    result = Result(
        status=status_of(verdict.makespan_ns, bound_ns),
        makespan_ns=verdict.makespan_ns,
        lower_bound_ns=bound_ns,
        queued_ns=verdict.queued_ns,
        events=verdict.events,
        method="pipeline",
        devices=verdict.devices,
        streams=verdict.streams,
        single_stream_ns=sum(durations) + graph.hardware.kernel_gap_ns * max(0, len(durations) - 1),
        durations=describe_durations(graph),
        usage=verdict.usage,
    )
    request = Request(streams=min(verdict.streams, MAX_CAP), devices=max(1, verdict.devices), capacity=capacity)
    return replace(
        with_event_ids(plan), result=result, hardware=graph.hardware, request=request, graph_digest=graph.digest
    )
