"""Estimated modes: any split of the cores is scored, by every command, and bounded."""

import json
import math
import random
import shutil
import warnings
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest
from brute_force import best_makespan_ns

import streamplan
from streamplan import Edge, Graph, Hardware, Mode, Op, Plan, Stream
from streamplan.costs import modes
from streamplan.costs.modes import was_solved_for, with_estimated_modes
from streamplan.models.checker import check_plan
from streamplan.models.costs import Roofline
from streamplan.models.placement import Placement
from streamplan.transforms.fusion.prices import FusionCostModel

CASE = Path(__file__).parents[2] / "cases" / "core-split"
CHIP = Hardware(resources={"aic": 24, "aiv": 48, "aicpu": 6, "hccl": 1, "hbm": 100})
HAND_US = 604.15
"""5 + (7 x 1.5 + 389.5 x 24/16) + 0.4 for the last wait + 3 + 1 for the second stream."""


def time_under(op, limit, hardware=CHIP):
    graph = with_estimated_modes(Graph([op], hardware=hardware))
    verdict = check_plan(graph, hardware, Plan([Stream([op.name])], core_limits={op.name: limit}))
    return verdict.makespan_ns if verdict else verdict.reason


@pytest.fixture
def case(cli):
    shutil.copytree(CASE, ".", dirs_exist_ok=True)
    return lambda *words: json.loads(cli(*words, "--json").stdout)


@pytest.fixture
def scoped(case):
    """The hand plan with limits that are no mode's demand, and that select the same modes."""
    plan = json.loads(Path("hand.plan.json").read_text())
    for limit in plan["core_limits"].values():
        limit["aiv"] += 1
    plan["core_limits"]["add"] = {"aic": 24, "aiv": 48}
    Path("scoped.json").write_text(json.dumps(plan))
    return "graph.json", "scoped.json", "--estimate-modes"


def test_sixteen_and_eight_is_scored_on_request_and_called_an_estimate(case, cli):
    checked = case("check", "graph.json", "hand.plan.json", "--estimate-modes", "--capacity", "strict")
    assert (checked["makespan_us"], checked["queued_us"]) == (HAND_US, 0)
    assert checked["durations"].endswith("under core limits estimated from the op's time on all its cores")
    assert {key: len(ops) for key, ops in checked["limited_ops"].items()} == {"estimated_from_duration": 11}
    refused = cli("check", "graph.json", "hand.plan.json")
    assert refused.exit_code == 1
    assert "--estimate-modes" in refused.stdout


def test_solve_finds_the_uneven_split_and_its_plan_recalls_the_flag(case):
    result = case("solve", "graph.json", "--estimate-modes", "--work-limit", 30, "--workers", 1, "-o", "plan.json")
    assert result["lower_bound_us"] <= result["makespan_us"] <= HAND_US < result["single_stream_us"]
    assert case("check", "graph.json", "plan.json")["makespan_us"] == result["makespan_us"]


def test_a_converted_graph_needs_no_flag_and_a_second_estimate_changes_nothing(case, scoped):
    case("convert", "graph.json", "--estimate-modes", "-o", "all.json")
    assert case("check", "all.json", "scoped.json")["makespan_us"] == HAND_US
    assert streamplan.load_graph("all.json", estimate_modes=True) == streamplan.load_graph("all.json")


def test_every_command_takes_caps(case, cli, scoped):
    exact = json.loads(Path("hand.plan.json").read_text())["core_limits"]
    assert case("check", *scoped)["limited_ops"]["within"] == ["add"]
    assert case("report", *scoped, "-o", "report.html")["makespan_us"] == HAND_US
    assert "604.15" in cli("explain", *scoped, "--work-limit", 5).stdout
    kept = "--keep-streams", "scoped.json", "--estimate-modes", "--work-limit", 10, "-o", "kept.json"
    assert case("solve", "graph.json", *kept)["makespan_us"] == HAND_US
    assert json.loads(Path("kept.json").read_text())["core_limits"] == exact
    case("export", *scoped, "--to", "launch-list", "-o", "scoped.out.json")
    case("export", "graph.json", "hand.plan.json", "--estimate-modes", "--to", "launch-list", "-o", "hand.out.json")
    assert Path("scoped.out.json").read_text() == Path("hand.out.json").read_text()


def test_rebalance_takes_a_fresh_duration_as_seen_under_the_cap(scoped):
    graph = streamplan.load_graph("graph.json", estimate_modes=True)
    outcome = streamplan.rebalance(graph, "scoped.json", durations={"dense0": 2 * 89_250}, work_limit=5)
    assert outcome.graph.ops[1].duration_ns == 120_000
    assert outcome.before_ns == 604_150 + 89_250


def test_check_names_the_kernels_that_ignore_their_limit(cli):
    ops = [Op("topk", 9000, {"aicpu": 1}), Op("mm", 9000, {"aic": 24}, [Mode(12_000, {"aic": 12})])]
    streamplan.save(Graph(ops), "g.json")
    streamplan.save(Plan([Stream(["topk", "mm"])], core_limits={op.name: {"aic": 16} for op in ops}), "p.json")
    line = 'Core limits: 1 estimated from the op\'s given or measured modes; 1 ignored by the kernel ("topk").'
    assert line in cli("check", "g.json", "p.json", "--estimate-modes").stdout


@pytest.mark.parametrize("demand", [{"aic": 24}, {"aiv": 37}, {"aic": 5, "aiv": 24}, {"aic": 12, "aiv": 12}])
def test_every_limit_takes_the_documented_time(demand):
    graph = with_estimated_modes(Graph([Op("a", 61_500, demand)]))
    for aic, aiv in product(range(1, 25), range(1, 49, 3)):
        load = max(1, demand.get("aic", 0) / aic, demand.get("aiv", 0) / aiv)
        verdict = check_plan(graph, CHIP, Plan([Stream(["a"])], core_limits={"a": {"aic": aic, "aiv": aiv}}))
        assert verdict.makespan_ns == 1500 + math.ceil(60_000 * load)


def test_a_mixed_kernel_gives_up_whole_blocks():
    op = Op("a", 61_500, {"aic": 24, "aiv": 48})
    assert time_under(op, {"aic": 24, "aiv": 25}) == time_under(op, {"aic": 12}) == 121_500
    assert "no mode within" in time_under(op, {"aiv": 1})


def test_estimates_pass_through_the_known_modes():
    op = Op("a", 100_000, {"aic": 24}, [Mode(130_000, {"aic": 12}), Mode(201_500, {"aic": 6}), Mode(1, {"aiv": 8})])
    times = [time_under(op, {"aic": cores}) for cores in (24, 16, 12, 8, 6, 3)]
    assert times == [100_000, 115_000, 130_000, 165_750, 201_500, 401_500]


@pytest.mark.parametrize(
    "fields",
    [
        {"demand": {"aicpu": 1}},
        {"demand": {"hccl": 1}, "collective": True},
        {"demand": {}},
        {"exclusive": True},
        {"limit_rule": "ignore"},
        *({"type": kind} for kind in ("PagedAttentionMaskNdKernel", "AtbRopeKernel", "atb._npu_paged_attention")),
    ],
)
def test_kernels_that_ignore_a_limit_keep_their_time(fields):
    op = Op("a", 9500, **{"demand": {"aiv": 48}} | fields)
    assert time_under(op, {"aic": 8, "aiv": 16}) == 9500
    assert not with_estimated_modes(Graph([op])).ops[0].modes


def test_a_collective_on_vector_cores_obeys_a_limit():
    assert time_under(Op("a", 9500, {"aiv": 48, "hccl": 1}, collective=True), {"aiv": 16}) == 25_500


def test_other_pools_are_cores_only_if_the_roofline_names_them():
    op, chip = Op("a", 9500, {"tiles": 9}), Hardware(resources={"tiles": 9})
    assert "no mode with the demand" in time_under(op, {"tiles": 3}, chip)
    assert time_under(op, {"tiles": 3}, replace(chip, roofline=Roofline(1, 1, 1, "tiles", "tiles"))) == 25_500


def test_a_large_graph_or_pool_gets_coarser_steps(monkeypatch):
    assert len(with_estimated_modes(Graph([Op("a", 9500, {"sm": 10**9})])).ops[0].modes) == 384
    monkeypatch.setattr(modes, "MAX_MODES", 12)
    op = Op("a", 9500, {"aiv": 48})
    assert time_under(op, {"aiv": 19}) == time_under(op, {"aiv": 16}) == 25_500
    assert time_under(op, {"aiv": 3}) == 1500 + 8000 * 48


@pytest.mark.parametrize("demand", [{"aic": 24, "hbm": 70}, {"aiv": 47}, {"aic": 7, "aiv": 14}, {"aic": 2, "aiv": 48}])
def test_a_plan_stored_for_halves_and_quarters_keeps_its_time_and_draws_no_warning(demand):
    cores = {pool: count for pool, count in demand.items() if pool != "hbm"}
    stored = []
    for parts in (2, 4):
        fewer = {pool: max(1, count // parts) for pool, count in cores.items()}
        ns = 1500 + math.ceil(8501 * max(cores[pool] / fewer[pool] for pool in cores))
        stored.append(Mode(ns, fewer | {"hbm": math.ceil(demand.get("hbm", 0) * 10_001 / ns)}, estimated=True))
    digest = Graph([Op("a", 10_001, demand, stored)]).digest
    graph = with_estimated_modes(Graph([Op("a", 10_001, demand)]))
    for mode in stored:
        plan = Plan([Stream(["a"])], core_limits={"a": mode.demand}, graph_digest=digest)
        with warnings.catch_warnings(action="error"):
            assert streamplan.check(graph, plan, CHIP).makespan_ns == mode.duration_ns
    assert not was_solved_for(plan, with_estimated_modes(Graph([Op("a", 10_002, demand)])))


def test_a_fused_kernel_runs_all_its_members_under_one_cap():
    chip = replace(CHIP, roofline=Roofline(1, 1, 1, vector_fixed_ns=1500))
    ops = [Op("a", 9500, {"aiv": 48}, type="Add"), Op("b", 5500, {"aiv": 8}, type="Add")]
    graph = with_estimated_modes(Graph(ops, [Edge("a", "b")]))
    fused = {
        mode.demand["aiv"]: mode.duration_ns
        for mode in FusionCostModel(graph, chip, streamplan.Request()).fused((0, 1))
    }
    assert (fused[48], fused[16], fused[4]) == (13_500, 1500 + 24_000 + 4000, 1500 + 96_000 + 8000)


@pytest.mark.parametrize("seed", range(9))
def test_the_bound_holds_under_every_limit_that_check_accepts(seed):
    """The oracle's graph lists, as plain modes, whatever the checker makes of each possible limit."""
    rng, capacity = random.Random(seed), ("windows", "strict", "queue")[seed % 3]
    chip = Hardware(resources={"aic": 3, "aiv": 6}, event_wait_ns=100, stream_overhead_ns=200)
    demands = {"aic": 3}, {"aic": 3, "aiv": 6}, {"aiv": 5}, {"aic": 2, "aiv": 3}
    ops = [Op(name, rng.randrange(2000, 6000, 250), rng.choice(demands)) for name in "abc"]
    ops[0] = replace(ops[0], limit_rule=rng.choice([None, None, "ignore"]))
    graph = with_estimated_modes(Graph(ops, [Edge("a", "c")] * (seed % 2)))
    listed = []
    for op in graph.ops:
        seen = {}
        for aic, aiv in product(range(4), range(7)):
            alone = Graph([op]), chip, Plan([Stream([op.name])], core_limits={op.name: {"aic": aic, "aiv": aiv}})
            if check_plan(*alone) and (placed := Placement(*alone)).demand[0] != op.demand:
                seen[placed.demand[0]] = Mode(placed.duration_ns[0], placed.demand[0])
        listed.append(Op(op.name, op.duration_ns, op.demand, seen.values()))
    best_ns = best_makespan_ns(Graph(listed, graph.edges), chip, 3, capacity)
    result = streamplan.solve(graph, chip, streams=3, capacity=capacity, work_limit=200, workers=1).result
    assert result.lower_bound_ns <= best_ns == result.makespan_ns
