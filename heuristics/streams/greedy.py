"""`greedy`: critical-path list scheduling that pays for events and keeps capacity.

Ops are taken by priority, and each goes to the stream on which it starts first. A few priorities are tried, each in
time linear in the graph.
"""

from streamplan.heuristics.budget import LARGE_OPS, Budget
from streamplan.heuristics.streams.fixed_order import FixedOrderSearch
from streamplan.heuristics.streams.priority_rules import PriorityRule, priority_rules
from streamplan.heuristics.streams.solution import StreamSolution
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule


def plan(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
    if problem.order == "fixed":
        search = FixedOrderSearch(problem, cap, budget)
        search.add_greedy()
        return Proposal(search.schedule())
    return Proposal(greedy_solution(problem, cap, budget).schedule())


def greedy_solution(problem: Problem, cap: int, budget: Budget) -> StreamSolution:
    """List-schedule by each priority rule, and return the best. The first rule is tried whatever the budget."""
    solution = StreamSolution(problem, cap, budget)
    try_priority_rules(solution)
    return solution


def try_priority_rules(solution: StreamSolution) -> list[tuple[tuple[int, ...], PriorityRule]]:
    """Leave the solution at the best rule that its budget gets to. Return (score, rule) for each one tried.

    On a large graph a budget may hold few rules, so they are tried in an order that soon meets `max_events`.
    """
    problem, budget = solution.problem, solution.budget
    rules, scores = list(priority_rules(problem)), []
    for at in range(len(rules)):
        solution.set(*rules[at])
        scores.append(solution.score)
        lacks_plan = problem.size > LARGE_OPS and min(scores)[0] > 0 and not budget.cancelled
        if lacks_plan and not at:
            rules[1:] = sorted(rules[1:], key=lambda rule: isinstance(rule.leader, int))  # paths need fewer events
        if budget.exhausted and not lacks_plan:
            break
    if (best := scores.index(min(scores))) != len(scores) - 1:
        solution.set(*rules[best])
    return list(zip(scores, rules, strict=False))
