"""From a plan to the few changes of the source that get most of its gain."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from streamplan.exporters.recipe.candidates import Candidates
from streamplan.exporters.recipe.changes import Source
from streamplan.exporters.recipe.limits import Limits
from streamplan.exporters.recipe.outline import Outline
from streamplan.exporters.recipe.search import Search, Stage
from streamplan.exporters.request import ExportRequest
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule
from streamplan.models.checker import Verdict, check_plan
from streamplan.models.errors import InputError
from streamplan.models.placement import Placement
from streamplan.models.plan import Plan
from streamplan.models.request import Request
from streamplan.models.targets import TARGETS

DEFAULT_CHANGES = 6


@dataclass(frozen=True, slots=True)
class Recipe:
    outline: Outline
    stages: Sequence[Stage]
    """The unedited source, and then the source after each change."""
    max_changes: int


def find_recipe(job: ExportRequest) -> Recipe:
    """It uses no more streams than the job's plan. A plan that gains nothing gets no changes."""
    graph, request = job.graph, _request(job)
    device = next((stream.device for stream in job.plan.streams if stream.ops), 0)
    problem = Problem.of(replace(graph, constraints=()), job.hardware, request, device)  # The source has none.

    def judged(source: Source) -> tuple[Plan, Verdict]:
        plan = source.schedule().to_plan(problem, device)
        plan = replace(plan, hardware=job.hardware, request=request, graph_digest=graph.digest)
        verdict = check_plan(graph, job.hardware, plan, capacity=request.capacity, with_usage=True)
        return replace(plan, read_with=job.plan.read_with), verdict

    def judged_with_memory(source: Source) -> tuple[Plan, Verdict]:
        plan, verdict = judged(source)
        is_too_large = not request.ignore_activations and _excess_bytes(verdict) > _excess_bytes(start.verdict)
        return plan, Verdict(valid=False, reason="its activations do not fit") if is_too_large else verdict

    ops, given = [graph.ops[at] for at in graph.order], _as_schedule(job, problem)
    limits = Limits(problem, ops, job.hardware.resources_on(device), given.mode)
    collectives = (at for at, op in enumerate(ops) if op.collective)
    unedited = Source.unedited(problem, limits, request.streams[-1], collectives)
    start = Stage((), unedited, *judged(unedited))
    if not start.verdict:
        raise InputError(
            f"a recipe starts from the graph's own order and stream labels, and there {start.verdict.reason}; "
            "remove the labels and constraints, or export to another target"
        )
    outline, max_changes = Outline(graph, problem), job.max_changes or DEFAULT_CHANGES
    if job.verdict.makespan_ns >= start.time_ns:
        return Recipe(outline, [start], max_changes)
    candidates = Candidates(problem, outline, given, request.streams[-1])
    return Recipe(outline, Search(start, candidates, judged_with_memory).best(max_changes), max_changes)


def _request(job: ExportRequest) -> Request:
    """The rules of the recipe's plans. Ops may queue for cores: to prevent that would take many waits."""
    given = job.plan.request or Request()
    return Request(
        streams=job.verdict.streams,
        capacity="strict" if given.capacity == "strict" else "queue",
        core_limits=given.core_limits and TARGETS["recipe"].limits_cores_on(job.hardware),
        ignore_activations=given.ignore_activations,
        target="torch" if given.target == "torch" else "recipe",
    )


def _excess_bytes(verdict: Verdict) -> int:
    return sum(use.excess_bytes for use in verdict.usage)


def _as_schedule(job: ExportRequest, problem: Problem) -> Schedule:
    placement, timeline = Placement(job.graph, job.hardware, job.plan), job.verdict.timeline
    assert timeline is not None
    places = job.graph.order
    number = {at: op for op, at in enumerate(places)}
    limits = [job.plan.core_limits.get(name) for name in problem.names]
    return Schedule(
        order=sorted(range(problem.size), key=lambda op: timeline.start_ns[places[op]]),
        stream=[placement.stream_of[at] for at in places],
        mode=[
            next((at for at, mode in enumerate(modes) if mode.core_limit == limit), 0)
            for modes, limit in zip(problem.modes, limits, strict=True)
        ],
        events=[(number[record], number[wait]) for record, wait in placement.events],
    )
