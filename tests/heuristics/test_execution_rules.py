"""The planners, solvers and bounds under the gap, the host and overlap, against the simulator and brute force."""

import random
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import pytest
from brute_force import best_makespan_ns, best_scores
from random_graphs import chain, fork_join, random_case, random_graph, some_rules, with_rules

import streamplan
from streamplan import Edge, Graph, Hardware, Op, Request
from streamplan.driver.scoreboard import Scoreboard
from streamplan.driver.strategy.fusion.trials import Trials
from streamplan.heuristics.bounds.energetic.piece_bounds import prove
from streamplan.heuristics.bounds.plain import StreamBounds
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.greedy import greedy_solution
from streamplan.heuristics.streams.search.improve import improve
from streamplan.heuristics.streams.search.sharing import SharingSearch
from streamplan.heuristics.streams.timing import times_of
from streamplan.heuristics.structure.events import reduced_events, with_data_events
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import one_stream, one_stream_ns
from streamplan.models.checker import check_plan
from streamplan.solvers.cpsat.events import placer as cpsat_placer
from streamplan.solvers.cpsat.streams import planner as cpsat
from streamplan.solvers.cpsat.streams.pieces import plan_pieces
from streamplan.solvers.milp.events import placer as milp_placer
from streamplan.solvers.milp.streams import planner as milp
from streamplan.transforms.fusion.build import fused_graph, relaxed_graph

REQUESTS = [Request(), Request(capacity="strict"), Request(capacity="queue"), Request(order="fixed")]


def case(seed, size, request):
    """Some rules, of those that the planners time exactly under the request."""
    rules = set(some_rules(seed)) - {"sharing" * (request.capacity == "queue")}
    rules -= {"host", "syncs"} if "slowdown" in rules else set()
    graph, hardware = with_rules(*random_case(seed, size, zeros=0.2), rules, seed)
    problem = Problem.of(graph, hardware, request)
    assert problem.is_exact
    return graph, hardware, problem


def checked(graph, hardware, problem, schedule, request):
    plan, (capacity, order) = schedule.to_plan(problem), (request.capacity, request.order)
    verdict = check_plan(graph, hardware, plan, capacity=capacity, order=order, objective=request.objective)
    assert verdict, verdict.reason
    return verdict


@pytest.mark.parametrize("seed", range(60))
def test_the_search_scores_its_plan_as_the_simulator_does(seed):
    request = Request(capacity=REQUESTS[seed % 3].capacity, objective="latency" if seed % 4 else "throughput")
    graph, hardware, problem = case(seed, 5 + seed, request)
    solution = greedy_solution(problem, 2 + seed % 4, Budget(work=2))
    improve(solution, Budget(work=4, seed=seed))
    assert checked(graph, hardware, problem, solution.schedule(), request).value_ns == solution.score[1]
    assert checked(graph, hardware, problem, one_stream(problem), request).value_ns == one_stream_ns(problem)


@pytest.mark.parametrize("seed", range(60))
def test_the_queueing_kernel_times_any_streams_as_the_simulator_does(seed):
    request, rng = REQUESTS[2 + seed % 2], random.Random(seed)
    graph, hardware, problem = case(seed, 5 + seed, request)
    order = sorted(range(problem.size), key=problem.heads_ns.__getitem__)
    schedule = with_data_events(problem, order, [rng.randrange(4) for _ in order])
    verdict, times = checked(graph, hardware, problem, schedule, request), times_of(problem, schedule)
    assert (times.makespan_ns, bool(times.queued_ns)) == (verdict.makespan_ns, bool(verdict.queued_ns))
    assert hardware.overlap_slowdown or times.queued_ns == verdict.queued_ns


def sharing_case(seed, request):
    rules = {*some_rules(seed), "sharing"}
    rules -= {"host", "syncs"} if "slowdown" in rules else set()
    graph, hardware = with_rules(*random_case(seed, 5 + seed % 40, zeros=0.2), rules, seed)
    return graph, hardware, Problem.of(graph, hardware, request)


@pytest.mark.parametrize("seed", range(80))
def test_the_sharing_kernel_times_any_streams_as_the_simulator_does(seed):
    request, rng = REQUESTS[2 + seed % 2], random.Random(seed)
    graph, hardware, problem = sharing_case(seed, request)
    order = sorted(range(problem.size), key=problem.heads_ns.__getitem__)
    modes = [rng.randrange(len(modes)) for modes in problem.modes]
    schedule = with_data_events(problem, order, [rng.randrange(5) for _ in order], modes)
    verdict, times = checked(graph, hardware, problem, schedule, request), times_of(problem, schedule)
    assert times.makespan_ns == verdict.makespan_ns
    assert hardware.overlap_slowdown or times.queued_ns == verdict.queued_ns


@pytest.mark.parametrize("seed", range(60))
def test_the_search_scores_shared_pools_as_the_simulator_does_and_keeps_no_implied_event(seed):
    request, cap = Request(capacity="queue", objective="latency" if seed % 4 else "throughput"), 2 + seed % 4
    graph, hardware, problem = sharing_case(seed, request)
    start, search = (
        greedy_solution(problem, cap, Budget(work=2)).schedule(),
        SharingSearch(problem, cap, Budget(work=1)),
    )
    search.consider(start)
    search.improve(Budget(work=6, seed=seed))
    found = search.schedule()
    before_ns, after_ns = (checked(graph, hardware, problem, one, request).value_ns for one in (start, found))
    assert search.makespan_ns == after_ns <= before_ns
    assert sorted(found.events) == sorted(reduced_events(problem.before, found.order, found.stream, found.events))


@pytest.mark.parametrize("seed", range(24))
def test_the_solvers_prove_the_optimum_and_no_bound_passes_it(seed):
    request, cap = REQUESTS[seed % 4], 2 + seed % 3 // 2
    graph, hardware, problem = case(seed, 4, request)
    best_ns = best_makespan_ns(graph, hardware, cap, request.capacity, order=request.order)
    assert max(StreamBounds(problem).within(cap), prove(problem, cap, None, Budget(work=50)).bound_ns) <= best_ns
    for planner in (cpsat, milp):
        may_stop = planner is milp and hardware.overlap_slowdown  # It would have to time nearly every plan.
        proposal = planner.plan(problem, cap, None, Budget(work=100 if may_stop else 20_000))
        makespan_ns = checked(graph, hardware, problem, proposal.schedule, request).makespan_ns
        assert proposal.bound_ns <= best_ns <= makespan_ns
        assert may_stop or proposal.bound_ns == makespan_ns


@pytest.mark.parametrize("seed", range(16))
def test_where_planners_only_approximate_the_rules_every_claim_still_holds(seed):
    rules, capacity = (("sharing", "slowdown"), "queue") if seed % 2 else (("slowdown", "host", "gap"), "windows")
    graph, hardware = with_rules(*random_case(seed, 4, zeros=0), rules, seed)
    method = ("auto", "cpsat", "milp", "search")[seed // 2 % 4]
    result = streamplan.solve(graph, hardware, capacity=capacity, method=method, streams=2, work_limit=60).result
    best_ns = best_makespan_ns(graph, hardware, 2, capacity)
    assert result.lower_bound_ns <= best_ns <= result.makespan_ns <= 1.15 * best_ns


@pytest.mark.parametrize(
    ("fields", "expected_ns"),
    [({"kernel_gap_ns": 300}, 50 * 1000 + 49 * 300), ({"kernel_gap_ns": 300, "launch_ns": 4000}, 50 * 4000 + 1000)],
)
def test_one_stream_on_a_chain_is_proved_optimal(fields, expected_ns):
    result = streamplan.solve(chain(50), Hardware(**fields), method="greedy", work_limit=10).result
    assert (result.status, result.makespan_ns, result.single_stream_ns) == ("optimal", expected_ns, expected_ns)


def test_a_second_stream_hides_the_gaps_of_ops_that_fill_the_cores():
    graph, hardware = fork_join(4, 5000, {"aic": 4}), Hardware(resources={"aic": 4}, kernel_gap_ns=1000)
    result = streamplan.solve(graph, hardware, capacity="queue", work_limit=200).result
    assert (result.single_stream_ns, result.makespan_ns, result.status) == (27_000, 24_000, "optimal")


def in_series(seed):
    """Two random blocks of three ops, joined by a cut op. Some ops take no time, at the ends too."""
    rng, (_, hardware) = random.Random(seed), random_case(seed, 1)
    first, second = (random_graph(rng, 3, zeros=0.25) for _ in range(2))
    later = [replace(op, name=f"later {op.name}") for op in second.ops]
    edges = [*first.edges, *(Edge(f"later {edge.source}", f"later {edge.target}") for edge in second.edges)]
    edges += [*(Edge(op.name, "cut") for op in first.ops), *(Edge("cut", op.name) for op in later)]
    graph = Graph([*first.ops, Op("cut", rng.choice([0, 700])), *later], edges)
    return with_rules(graph, hardware, ("gap", "slowdown")[: 1 + seed % 2], seed)


@pytest.mark.parametrize("seed", range(20))
def test_the_bounds_of_pieces_add_up_to_no_more_than_the_optimum(seed):
    problem = Problem.of(*in_series(seed), Request())
    whole = cpsat.plan(problem, 3, None, Budget(work=20_000))
    assert times_of(problem, whole.schedule).makespan_ns == whole.bound_ns
    prove(problem, 3, None, Budget(work=50))
    by_pieces = plan_pieces(problem, 3, whole.schedule, Budget(work=20_000))
    assert max(StreamBounds(problem).within(3), 0.9 * whole.bound_ns) <= by_pieces.bound_ns <= whole.bound_ns


@pytest.mark.parametrize("seed", range(12))
def test_the_event_placers_prove_the_optimum_for_kept_streams(seed):
    request = REQUESTS[seed % 3]
    graph, hardware, problem = case(seed + 100, 4, request)
    given = with_data_events(problem, range(4), [0, 1, seed // 3 % 2, 1 - seed // 6])
    keep = {stream.ops for stream in given.to_plan(problem).streams}
    best_ns, _ = min(best_scores(graph, hardware, 2, request.capacity, core_limits=False, keep=keep))
    for placer in (cpsat_placer, milp_placer):
        proposal = placer.place_events(problem, given, Budget(work=5000))
        assert checked(graph, hardware, problem, proposal.schedule, request).makespan_ns == proposal.bound_ns == best_ns


@pytest.mark.parametrize("gap_ns", [1, 1500, 9000, 30_000])
def test_no_choice_of_merges_beats_the_relaxed_graph(gap_ns):
    graph = streamplan.load_graph(Path(__file__).parents[2] / "docs/examples/fusing.json")
    hardware = replace(graph.hardware, kernel_gap_ns=gap_ns, overlap_slowdown=0.2)
    trials = Trials(Scoreboard(graph, hardware, Request(fuse=True, fuse_launch_us=2, fuse_gb_s=100)))
    relaxed = relaxed_graph(trials.prices, trials.chains.runs(trials.all))
    bound_ns = StreamBounds(Problem.of(relaxed, hardware, Request())).within(2)
    for count in range(len(trials.all) + 1):
        for merges in combinations(trials.all, count):
            fused = fused_graph(trials.prices, trials.chains.runs(frozenset(merges)))
            assert 0 < bound_ns <= streamplan.solve(fused, hardware, streams=2, work_limit=30).result.makespan_ns
