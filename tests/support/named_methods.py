"""Runs a registered planner by name, without the driver's safety net."""

from streamplan import Request
from streamplan.driver.methods import METHODS, adapted
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.problem import Problem
from streamplan.models.checker import check_plan


def planned(name, graph, hardware, cap, work=10**6, **options):
    """The plan and its verdict. The plan is valid, within the cap, and free of core limits."""
    request = adapted(Request(method=name, **options), len(graph.ops))
    problem = Problem.of(graph, hardware, request)
    plan = METHODS[name].load(name, graph)(problem, cap, None, Budget(work=work)).schedule.to_plan(problem)
    verdict = check_plan(graph, hardware, plan, capacity=request.capacity, order=request.order)
    assert verdict.valid, verdict.reason
    assert verdict.streams <= cap
    assert not plan.core_limits
    return plan, verdict


def streams_of(name, graph, hardware, cap, **options):
    """For ops named by single letters: each stream as a word."""
    return sorted("".join(stream.ops) for stream in planned(name, graph, hardware, cap, **options)[0].streams)
