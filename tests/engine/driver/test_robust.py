import json
import math

import pytest
from hand_plans import graph, op, plan
from random_graphs import chain, fork_join, random_case

import streamplan
from streamplan import Hardware, Request
from streamplan.driver.robust import break_tie
from streamplan.driver.scoreboard import Scoreboard
from streamplan.models.noise import spread_of


def test_the_noise_has_the_mean_and_the_deviation_asked_for():
    """A hundred 1 us ops in a row, each off by 20%: the sum deviates by 2 us, so 9 in 10 are within 1.645 x 2."""
    a_chain = chain(100)
    spread = streamplan.solve(a_chain, Hardware(), noise=0.2, work_limit=1).result.spread
    assert spread.mean_ns == pytest.approx(100_000, rel=0.005)
    assert spread.p95_ns - spread.p5_ns == pytest.approx(2 * 1.645 * 2000, rel=0.15)
    assert streamplan.solve(a_chain, Hardware(), noise=0, work_limit=1).result.spread is None


def test_parallel_ops_are_slower_on_average_than_their_profile():
    """The mean of the larger of two near-normal times is 1 / sqrt(pi) deviations above either's."""
    spread = spread_of(graph([op("a", 10**6), op("b", 10**6)]), Hardware(), plan("a b"), 0.05, 4000)
    assert spread.mean_ns == pytest.approx(10**6 * (1 + 0.05 / math.sqrt(math.pi)), rel=0.002)


def test_robust_chooses_another_plan_which_wins_on_fresh_noise():
    """A second stream saves 10 us a block and costs 9.5 in events; but two ops side by side end with the slower."""
    blocks, hardware = fork_join(2, 10_000, blocks=10), Hardware("h", {}, 9500, 0)
    fastest, robust = (
        streamplan.solve(blocks, hardware, robust=flag, noise=0.3, work_limit=600) for flag in (False, True)
    )
    assert (fastest.result.streams, robust.result.streams) == (2, 1)
    assert fastest.result.makespan_ns < robust.result.makespan_ns
    assert (robust.result.status, robust.result.reason) == ("feasible", "it holds up best under noise")
    fresh = [spread_of(blocks, hardware, one, 0.3, 500, seed=987_654) for one in (fastest, robust)]
    assert fresh[1].mean_ns < fresh[0].mean_ns
    assert fresh[1].p95_ns < fresh[0].p95_ns


def test_robust_keeps_a_plan_whose_gain_outlasts_the_noise():
    result = streamplan.solve(fork_join(2), Hardware("h", {}, 100, 100), robust=True, work_limit=300).result
    assert (result.streams, result.status) == (2, "optimal")


def test_the_command_reports_the_spread_and_a_plan_keeps_it(cli):
    streamplan.save(fork_join(2), "g.json")
    assert "With 10% noise on each: mean" in cli("solve", "g.json", "--work-limit", 20, "-o", "plan.json").stdout
    spread = json.loads(cli("solve", "g.json", "--work-limit", 20, "--json").stdout)["spread"]
    assert streamplan.load_plan("plan.json").result.spread.p95_ns == round(spread["p95_us"] * 1000)
    assert cli("solve", "g.json", "--noise", 10).exit_code == 2


@pytest.mark.parametrize("first", [0, 1])
def test_of_two_equal_plans_the_one_that_holds_up_comes_first(first):
    """Both end with the 100 us op. One puts the two 49 us ops in a row, which noise often makes the longer path."""
    ops = graph([op("a", 100_000), op("b", 49_000), op("c", 49_000), op("d", 1000)])
    board, plans = Scoreboard(ops, Hardware("h", {}, 0, 0), Request()), [plan("a bc d"), plan("a b cd")]
    for turn, one in enumerate(plans[first:] + plans[:first]):
        board.offer(one, "search", turn)
    break_tie(board)
    assert board.best().plan == plans[1]


@pytest.mark.parametrize("options", [{"core_limits": False}, {"target": "ge-pass"}])
def test_robust_beats_the_fastest_plan_on_fresh_noise_and_repeats_on_any_workers(options):
    a_graph, hardware = random_case(3, 70, zeros=0)
    options |= {"streams": 4, "noise": 0.3, "work_limit": 500, "method": "search"}
    fastest = streamplan.solve(a_graph, hardware, **options)
    robust, again = (streamplan.solve(a_graph, hardware, robust=True, workers=n, **options) for n in (1, 2))
    assert (robust.streams, robust.events) == (again.streams, again.events)
    assert streamplan.check(a_graph, robust)
    fresh = [spread_of(a_graph, hardware, one, 0.3, 300, seed=987_654).mean_ns for one in (fastest, robust)]
    assert fresh[1] < 0.99 * fresh[0]
