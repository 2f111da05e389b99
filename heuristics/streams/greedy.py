"""`greedy`: critical-path list scheduling that pays for events and keeps capacity.

Ops are taken by priority, and each goes to the stream on which it starts first. A few priorities are tried, each in
time linear in the graph.
"""

from streamplan.heuristics.budget import LARGE_OPS, Budget
from streamplan.heuristics.streams.fixed_order import FixedOrderSearch
from streamplan.heuristics.streams.priority_rules import PriorityRule, priority_rules
from streamplan.heuristics.streams.solution import StreamSolution, usable_streams
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule

TRIAL_STREAMS, MIN_GAIN = 4, 0.001


def plan(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
    if problem.order == "fixed":
        search = FixedOrderSearch(problem, cap, budget)
        search.add_greedy()
        return Proposal(search.schedule())
    return Proposal(greedy_solution(problem, cap, budget).schedule())


def plan_frugally(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
    """Plan a very large graph in a few passes: pick a rule on a few streams, and then the streams for that rule."""
    rules, fewest = priority_rules(problem), max(1, problem.label_count)
    best = StreamSolution(problem, min(cap, TRIAL_STREAMS), budget)
    trials = [rule for rule in rules if rule.wait_price_ns == rules[0].wait_price_ns]
    trials = [rule for rule in trials if isinstance(rule.leader, int) or rule.order is rules[0].order]
    makespans: list[int] = []
    while len(makespans) < len(trials) and not (makespans and budget.exhausted):
        best.set(*trials[len(makespans)])
        makespans.append(best.score[1])
    best.set(*(rule := trials[makespans.index(min(makespans))]))
    streams = best.streams
    while best.score[0] and streams > fewest:  # It has too many events.
        streams -= 1
        (best := StreamSolution(problem, streams, budget)).set(*rule)
    while TRIAL_STREAMS <= streams < usable_streams(problem, cap) and not budget.exhausted:
        streams = min(cap, streams + streams // 2)
        (wider := StreamSolution(problem, streams, budget)).set(*rule)
        if wider.score[0]:  # Dearer waits make fewer events.
            wider.set(*(rule := rule._replace(wait_price_ns=2 * rule.wait_price_ns + problem.typical_ns)))
        before, best = best.score, min(best, wider, key=lambda one: one.score)
        if best.score[:2] >= (before[0], before[1] * (1 - MIN_GAIN)):
            break
    if problem.hardware.stream_overhead_ns > MIN_GAIN * best.score[1]:
        for streams in range(fewest, best.score[2]):
            (narrower := StreamSolution(problem, streams, budget)).set(*rule)
            best = min(best, narrower, key=lambda one: one.score)
    if best.score[0] or best.score[2] == 1 < cap:  # The other rules need fewer events.
        best = min(best, greedy_solution(problem, min(cap, TRIAL_STREAMS), budget), key=lambda one: one.score)
    return Proposal(best.schedule())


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
