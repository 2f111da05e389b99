import json
import warnings
from pathlib import Path

import pytest
from ascend_files import ge_proto, node, task, write_profile
from hand_plans import graph

import streamplan
from streamplan import InputError, Op, StreamplanWarning
from streamplan.profiles.device.names import NameIndex


@pytest.fixture
def join(tmp_path):
    def run(a_graph, *profiles, hardware="ascend-910b3", **options):
        paths = [write_profile(tmp_path / f"{at}.csv", tasks) for at, tasks in enumerate(profiles)]
        joined = streamplan.load_graph(a_graph, hardware=hardware, profile=paths, **options)
        return joined, {op.name: op for op in joined.ops}

    return run


def named(*names, edges=()):
    return streamplan.Graph(
        [Op(name, 7000, timing="estimated") for name in names], [streamplan.Edge(*pair) for pair in edges]
    )


def test_core_types_and_block_counts_become_demands_within_the_chip(join):
    tasks = [
        task("cube", 1, "AI_CORE", 12),
        task("over", 1, blocks=256),
        task("mixc", 1, "MIX_AIC", 10, 20),
        task("mixv", 1, "MIX_AIV", 40, 80),
        task("host", 1, "AI_CPU", 0),
    ]
    a_graph = named(*(one["name"] for one in tasks))
    demands = [{"aic": 12}, {"aiv": 40}, {"aic": 10, "aiv": 20}, {"aic": 20, "aiv": 40}, {"aicpu": 1}]
    assert [op.demand for op in join(a_graph, tasks)[0].ops] == demands
    assert join(a_graph, tasks, hardware="ascend-910a")[1]["over"].demand == {"aic": 32}


@pytest.mark.parametrize("marked", [True, False])
def test_warm_up_is_dropped_and_the_median_taken(join, marked):
    tasks = [
        task(name, us, step=step if marked else "N/A")
        for step, us in enumerate([900, 10, 30, 12])
        for name in ("one", "two")
    ]
    joined, op = join(named("one", "two"), tasks)
    assert (op["one"].duration_ns, op["one"].timing) == (12_000, "measured")
    assert "median of 3 steps, 100% of the profile's time matched" in joined.measured_on


def test_a_collective_takes_its_least_time_over_ranks_and_keeps_the_recorded_order(join):
    tasks = [
        task(name, us * (1 + 8 * rank), unit, rank=rank)
        for rank in range(2)
        for name, us, unit in (("late", 5, "HCCL"), ("work", 2, "AI_CORE"), ("early", 3, "COMMUNICATION"))
    ]
    joined, op = join(named("early", "work", "late"), tasks)
    assert [op[name].duration_ns for name in ("late", "work", "early")] == [5000, 10_000, 3000]
    assert [joined.ops[at].name for at in joined.order if joined.ops[at].collective] == ["late", "early"]


def test_a_runtimes_names_for_collectives_go_by_their_order(join, tmp_path):
    nodes = [node("x", "Data"), node("sum", "HcomAllReduce", ["x:0"]), node("all", "HcomAllGather", ["sum:0"])]
    (tmp_path / "dump.txt").write_text(ge_proto(main=nodes))
    _, op = join(
        tmp_path / "dump.txt", [task("hcom_allReduce__1_0", 50, "HCCL"), task("hcom_allGather__1_1", 70, "HCCL")]
    )
    assert (op["sum"].duration_ns, op["all"].duration_ns) == (50_000, 70_000)


@pytest.mark.parametrize(
    ("kernel", "ops"),
    [
        ("/m.0/conv/Conv/m.0/act/Sigmoid/m.0/act/Mul", ["/m.0/conv/Conv", "/m.0/act/Sigmoid", "/m.0/act/Mul"]),
        ("PartitionedCall_/m.10/Resize_ResizeNearestNeighborV2_29", ["/m.10/Resize"]),
        ("Conv_1Relu_2", ["Conv_1", "Relu_2"]),
        ("outer/Conv_1", ["Conv_1"]),
        ("Conv_12", []),
        ("/m.9/conv/Conv", []),
        ("trans_TransData_1", []),
    ],
)
def test_fused_and_wrapped_names_lead_to_their_ops_and_no_others(kernel, ops):
    assert (
        NameIndex(["/m.0/conv/Conv", "/m.0/act/Sigmoid", "/m.0/act/Mul", "/m.10/Resize", "Conv_1", "Relu_2"]).ops_of(
            kernel
        )
        == ops
    )


def test_what_a_profile_of_plain_ops_misses_is_said(join):
    with pytest.warns(StreamplanWarning) as caught:
        joined, op = join(named("conv", "split", edges=[("conv", "split")]), [task("conv", 30), task("other", 10)])
    assert [(one.duration_ns, one.timing) for one in op.values()] == [(30_000, "measured"), (7000, "estimated")]
    assert '75% of its time is matched; the largest kernels with no op are "other" (10 us)' in str(caught[0].message)
    assert 'keep their estimated durations, such as "split"' in str(caught[1].message)
    assert "1 measured with Ascend's profiler" in streamplan.solve(joined, work_limit=5).result.durations


def test_under_half_matched_is_refused_unless_forced(join):
    tasks = [task("ours", 4), task("theirs", 6)]
    with pytest.raises(InputError, match=r'only 40% of its time .* not "theirs" .* --force'):
        join(named("ours"), tasks)
    with pytest.warns(StreamplanWarning, match="40%"):
        assert join(named("ours"), tasks, force=True)[1]["ours"].duration_ns == 4000


def test_a_device_profile_needs_its_chip(join):
    with pytest.raises(InputError, match="does not name its chip; give --hardware"):
        join(named("ours"), [task("ours", 4)], hardware=None)


def test_profiles_under_other_core_limits_become_measured_modes_that_a_plan_uses(join):
    full, half = (
        [task(name, us, "AI_CORE", blocks) for name in ("left", "right")] for us, blocks in ((100, 20), (130, 10))
    )
    joined, op = join(named("left", "right"), half, full)
    assert (op["left"].duration_ns, op["left"].modes) == (100_000, (streamplan.Mode(130_000, {"aic": 10}),))
    assert streamplan.solve(joined, work_limit=50).result.makespan_ns == 131_000
    assert not join(named("left", "right"), full)[1]["left"].modes


def test_estimated_modes_are_opt_in_and_labelled_through_convert(cli):
    streamplan.save(named("left"), "g.json")
    write_profile("p.csv", [task("left", 11.5, "AI_CORE", 20)])
    cli("convert", "g.json", "--profile", "p.csv", "--hardware", "ascend-910b3", "--estimate-modes", "-o", "out.json")
    modes = json.loads(Path("out.json").read_text())["ops"][0]["modes"]
    assert [mode["demand"] for mode in modes] == [{"aic": cores} for cores in range(19, 0, -1)]
    assert modes[9] == {"duration_us": 21.5, "demand": {"aic": 10}, "estimated": True}
    assert "those under core limits estimated" in json.loads(cli("solve", "out.json", "--json").stdout)["durations"]
    assert (
        cli(
            "batch", "g.json", "--profile", "p.csv", "--hardware", "ascend-910b3", "--estimate-modes", "-o", "b"
        ).exit_code
        == 0
    )
    assert "those under core limits estimated" in Path("b/summary.csv").read_text()


@pytest.mark.parametrize(("shape", "streams"), [("1000,1000", 2), ("50000,1000", 1)])
def test_two_memory_bound_ops_are_not_promised_a_free_overlap(join, shape, streams):
    """100 MB in 100 us is nearly all that the memory gives."""
    tasks = [task("cube", 100, "AI_CORE", 20, shape=shape), task("vector", 100, blocks=40, shape=shape)]
    joined, op = join(named("cube", "vector"), tasks)
    assert ("hbm" in op["cube"].demand, streamplan.solve(joined, work_limit=20).result.streams) == (
        streams == 1,
        streams,
    )


def test_a_profile_at_level_0_keeps_the_graphs_demands_and_asks_for_level_1(join):
    with warnings.catch_warnings(record=True, action="always") as caught:
        _, op = join(graph([Op("one", 1, {"aic": 3})]), [task("one", 5, "N/A", 0)])
    assert (op["one"].duration_ns, op["one"].demand) == (5000, {"aic": 3})
    assert "level 1" in str(caught[0].message)
