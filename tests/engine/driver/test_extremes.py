"""Graphs of extreme shapes. Work is counted in lines of Python run, so no test here reads a clock."""

import sys
import threading
from dataclasses import replace

import pytest

import streamplan
from streamplan import Edge, Graph, Hardware, Op, Request
from streamplan.driver.bound_table import BoundTable, Cell
from streamplan.heuristics import budget as budgets
from streamplan.heuristics.baselines.article import capacity, method
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.fusing import fused_variants
from streamplan.heuristics.streams import dp, greedy
from streamplan.heuristics.streams.search.large_graph import _on_fewer_streams
from streamplan.heuristics.streams.solution import StreamSolution
from streamplan.heuristics.streams.width import affordable_streams
from streamplan.heuristics.structure.problem import Problem
from streamplan.models.checker import check_plan
from streamplan.models.hardware import Link
from streamplan.models.plan import Plan, Transfer

CHIP = Hardware(resources={"core": 8}, event_latency_ns=150, event_wait_ns=400, link=Link(10, 500))


def graph_of(size, pairs, duration_ns=3000):
    ops = [Op(f"op{at}", duration_ns * (1 + at * 7 % 5), {"core": 1 + at % 3}) for at in range(size)]
    return Graph(ops, [Edge(f"op{first}", f"op{second}", 64) for first, second in pairs])


def ladder(size, duration_ns=3000):
    return graph_of(size, [(at - back, at) for at in range(size) for back in (2, 3) if at >= back], duration_ns)


SHAPES = {
    "chain": lambda size: graph_of(size, [(at - 1, at) for at in range(1, size)]),
    "fan-out": lambda size: graph_of(size, [(0, at) for at in range(1, size)]),
    "fan-in": lambda size: graph_of(size, [(at, size - 1) for at in range(size - 1)]),
    "unconnected": lambda size: graph_of(size, []),
    "zero-durations": lambda size: ladder(size, 0),
}


def fork_join(size):
    return graph_of(size, [pair for at in range(1, size - 1) for pair in ((0, at), (at, size - 1))])


def lines_run(call):
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace(), threading.gettrace()
    threading.settrace(trace)
    sys.settrace(trace)
    try:
        call()
    finally:
        sys.settrace(before[0])
        threading.settrace(before[1])
    return count


def solved(graph, **options):
    plan = streamplan.solve(graph, CHIP, **{"work_limit": 1, "workers": 1, "noise": 0, "streams": 4, **options})
    assert streamplan.check(graph, plan).makespan_ns == plan.result.makespan_ns
    return plan


def growth(shape, **options):
    """How many times the work four times the ops take: 4 if it is linear, and up to 16 if quadratic."""
    solved(shape(70), **options)  # imports and compiles
    small, large = (lines_run(lambda size=size: solved(shape(size), **options)) for size in (100, 400))
    return large / small


@pytest.mark.parametrize("shape", SHAPES)
def test_work_grows_in_step_with_each_extreme_shape(shape):
    assert growth(SHAPES[shape]) < 5


@pytest.mark.parametrize(
    "options",
    [
        *({"method": name} for name in ("dp", "article", "ge-weighted", "apex", "heft")),
        *({"method": name, "streams": 4096} for name in ("nimble", "opara")),
        {"order": "fixed"},
        {"capacity": "strict"},
        {"devices": 2},
    ],
    ids=lambda options: str(next(iter(options.values()))),
)
def test_no_method_or_option_is_quadratic_in_a_fan_out_or_in_its_streams(options):
    assert growth(fork_join, **options) < 5


@pytest.mark.parametrize("options", [{}, {"method": "dp"}, {"method": "nimble"}, {"devices": 2}], ids=str)
def test_nothing_recurses_on_the_depth_of_a_graph(options):
    graph = ladder(3 * sys.getrecursionlimit())
    assert solved(graph, **options).result.makespan_ns < sum(op.duration_ns for op in graph.ops)


@pytest.mark.parametrize("graph", [Graph([]), ladder(50, 0)], ids=["empty", "zero-durations"])
@pytest.mark.parametrize("options", [{}, {"order": "fixed"}, {"capacity": "strict"}, {"devices": 2}], ids=str)
def test_a_graph_without_work_takes_no_time_and_is_proved_to(graph, options):
    result = solved(graph, **options).result
    assert (result.makespan_ns, result.status) == (0, "optimal")


def test_fusing_a_fan_of_sends_copies_each_edge_once(monkeypatch):
    graph = SHAPES["fan-out"](300)
    plan = Plan((), transfers=tuple(Transfer(0, 1, (("op0", op.name),)) for op in graph.ops[1:]))
    copied, settle = [], Transfer.__post_init__
    monkeypatch.setattr(Transfer, "__post_init__", lambda self: (copied.append(len(self.edges)), settle(self)))
    (fused,) = fused_variants(graph, CHIP, plan, [0] * 300 + [600] * 299)
    assert [len(transfer.edges) for transfer in fused.transfers] == [299] == copied


def test_a_priority_rule_with_too_many_events_is_narrowed_until_it_fits():
    graph = streamplan.load_graph("zoo:random-layered", dims={"ops": 1500})
    problem = Problem.of(graph, replace(graph.hardware, max_events=983), Request())
    wide = StreamSolution(problem, 8, Budget(work=1e6))
    narrow = _on_fewer_streams(wide, greedy.try_priority_rules(wide), Budget(work=1e6))
    verdict = check_plan(graph, problem.hardware, narrow.schedule().to_plan(problem), capacity="windows")
    assert verdict and verdict.streams < 8 and verdict.makespan_ns < wide.score[1]


def test_with_no_time_list_scheduling_gets_eight_streams_and_with_plenty_all():
    problem = Problem.of(fork_join(400), CHIP, Request())
    assert [affordable_streams(problem, 64, most_ms) for most_ms in (-1, 1e12)] == [8, 64]
    assert affordable_streams(problem, 5, -1) == 5


def test_past_the_time_limit_a_large_graph_gets_one_pass_of_dp_or_the_article(monkeypatch):
    graph, passes, arrange = fork_join(60), [], capacity.arrange
    monkeypatch.setattr(capacity, "arrange", lambda *arguments: (passes.append(1), arrange(*arguments))[1])
    method.plan(Problem.of(graph, CHIP, Request()), 4, None, Budget(seconds=0))
    assert len(passes) == 24  # an ordinary graph is not cut short
    passes.clear()
    monkeypatch.setattr(budgets, "LARGE_OPS", 50)
    problem = Problem.of(graph, CHIP, Request())
    plans = [plan(problem, 4, None, Budget(seconds=0)).schedule for plan in (method.plan, dp.plan, greedy.plan)]
    assert len(passes) == 1 and plans[1].stream == plans[2].stream
    assert all(check_plan(graph, CHIP, one.to_plan(problem), capacity="windows") for one in plans)


@pytest.mark.parametrize("options", [{}, {"method": "dp"}, {"method": "heft"}, {"devices": "1-2"}], ids=str)
def test_past_the_time_limit_a_large_graph_gets_one_plan_beyond_the_single_stream(options, monkeypatch):
    from streamplan.driver import scoreboard

    checks, graph = [], fork_join(budgets.LARGE_OPS + 1)
    monkeypatch.setattr(scoreboard, "check_plan", lambda *a, **k: (checks.append(1), check_plan(*a, **k))[1])
    monkeypatch.setattr(Budget, "used", 1.0)
    plan = streamplan.solve(graph, CHIP, time_limit_s=1000, **options)
    assert len(checks) == 2 and plan.result.speedup > 2


def test_equal_bounds_keep_only_their_widest_cells():
    claims = BoundTable()
    for streams in range(1, 1000):
        claims.add(Cell(1, streams), max(5, 8 - streams))
    claims.add(Cell(2, 1), 5)
    assert list(claims.covering(Cell(1, 2))) == [(6, Cell(1, 2)), (5, Cell(1, 999))]
    assert list(claims.covering(Cell(2, 1))) == [(5, Cell(2, 1))]
