"""Outside solvers find the best plan in the written models, and users' own constraints hold in the checked plan."""

import json
import subprocess
from dataclasses import replace

import highspy
import pytest
from brute_force import best_makespan_ns
from ortools.sat.python import cp_model
from random_graphs import fork_join, random_case, spec_example

import streamplan
from streamplan import Edge, Graph, Hardware, Op
from streamplan.models.hardware import Link
from streamplan.solvers.milp.backend import cbc

METHODS = ("milp", "cpsat")


def by_highs(path, solution=None):
    solver = highspy.Highs()
    for name, value in {"output_flag": False, "mip_rel_gap": 0.0, "threads": 1}.items():
        solver.setOptionValue(name, value)
    assert solver.readModel(str(path)) == highspy.HighsStatus.kOk
    solver.run()
    assert solver.getModelStatus() == highspy.HighsModelStatus.kOptimal
    if solution:
        solver.writeSolution(str(solution), 0)
    return solver.getInfo().objective_function_value


def by_cpsat(path, solution):
    model, solver = cp_model.CpModel(), cp_model.CpSolver()
    assert model.proto.parse_text_format(path.read_text())
    solver.parameters.num_workers = 1
    assert solver.solve(model) == cp_model.OPTIMAL
    solution.write_text(str(solver.response_proto))
    return solver.objective_value


@pytest.fixture
def demo(cli, tmp_path):
    graph, hardware = spec_example()
    streamplan.save(replace(graph, hardware=hardware), tmp_path / "demo.json")
    return streamplan.solve(graph, hardware, method="cpsat", work_limit=200).result.makespan_ns / 1000


@pytest.mark.parametrize("seed", range(20))
def test_highs_alone_finds_in_the_written_file_the_optimum_that_cpsat_proves(seed, tmp_path):
    graph, hardware = random_case(seed, 4 + seed % 2)
    options = {"streams": 2 + seed % 2, "capacity": "strict" if seed % 5 == 4 else "windows"}
    proved = streamplan.solve(graph, hardware, method="cpsat", work_limit=3000, **options).result
    model = streamplan.formulate(graph, hardware, method="milp", **options)
    model.write(path := tmp_path / ("model.lp" if seed % 4 == 3 else "model.mps"))
    assert proved.status == "optimal"
    assert by_highs(path, tmp_path / "model.sol") == pytest.approx(proved.makespan_ns / 1000, abs=0.002)
    assert model.read(tmp_path / "model.sol").result.makespan_ns == proved.makespan_ns


@pytest.mark.parametrize(("name", "solver"), [("m.mps", by_highs), ("m.lp", by_highs), ("m.pbtxt", by_cpsat)])
def test_the_command_writes_a_model_and_reads_its_solution_back(cli, tmp_path, demo, name, solver):
    assert json.loads(cli("model", "demo.json", "-o", name, "--json").stdout)["exact"]
    assert "on_stream(qk,1)" in (tmp_path / name).read_text()
    assert solver(tmp_path / name, tmp_path / "m.sol") == pytest.approx(demo)
    assert cli("model", "demo.json", "--solution", "m.sol", "-o", "plan.json").exit_code == 0
    assert json.loads(cli("check", "demo.json", "plan.json", "--json").stdout)["makespan_us"] == demo
    refused = cli("model", "demo.json", "--solution", "m.sol", "--streams", 1)
    assert refused.exit_code == 2
    assert "options with which" in refused.stderr


def test_a_solution_of_cbc_is_read(cli, tmp_path, demo):
    cli("model", "demo.json", "-o", "m.mps")
    subprocess.run([cbc.program(), "m.mps", "solve", "solution", "m.sol"], check=True, capture_output=True)
    assert json.loads(cli("model", "demo.json", "--solution", "m.sol", "--json").stdout)["makespan_us"] == demo


@pytest.mark.parametrize(
    "line", ["{} {}", '<variable name="{}" index="7" value="{}"/>', '"{}": {},', "{},{}", "{}   {} \t(obj:0)"]
)
def test_values_are_read_as_solvers_print_them(tmp_path, line):
    model = streamplan.formulate(*spec_example(), method="milp")
    model.write(tmp_path / "m.mps")
    best_us = by_highs(tmp_path / "m.mps", tmp_path / "m.sol")
    rows = [row.split() for row in (tmp_path / "m.sol").read_text().splitlines()]
    values = {row[0]: row[1] for row in rows[::-1] if row[:1] and row[0] in model.variable_names}
    (tmp_path / "other").write_text("\r\n".join(line.format(*item) for item in values.items()))
    assert (
        model.read(tmp_path / "other").result.makespan_ns
        == model.read(values).result.makespan_ns
        == round(1000 * best_us)
    )


def test_odd_names_of_ops_stay_apart_and_inside_their_names(tmp_path):
    names = ["a b", "a-b", "a\nEnd\n", "矩阵", "start(0)", "x" * 300]
    graph = Graph(tuple(Op(name, 1000 + at) for at, name in enumerate(names)))
    model = streamplan.formulate(graph, Hardware(), method="milp", streams=2, order="fixed")
    assert len(set(model.variable_names)) == len(model.variable_names)
    model.write(tmp_path / "m.lp")
    assert by_highs(tmp_path / "m.lp", tmp_path / "m.sol") == pytest.approx(3.008)
    assert model.read(tmp_path / "m.sol").result.makespan_ns == 3008


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("capacity", ["windows", "strict", "queue"])
@pytest.mark.parametrize("seed", range(3))
def test_added_constraints_give_the_best_plan_that_keeps_them(method, capacity, seed):
    graph, hardware = random_case(seed, 4, density=0.2)
    a, b, c, _ = (op.name for op in graph.ops)

    def accepts(plan, *_):
        stream = {name: at for at, one in enumerate(plan.streams) for name in one.ops}
        return stream[a] == stream[b] != stream[c]

    model = streamplan.formulate(graph, hardware, method=method, streams=2, capacity=capacity, work_limit=5000)
    model.add(model.together(a, b) == 1, model.together(a, c) == 0)
    assert accepts(plan := model.solve())
    assert streamplan.check(graph, plan).valid
    best_ns = best_makespan_ns(graph, hardware, 2, capacity, accepts=accepts)
    assert plan.result.lower_bound_ns <= best_makespan_ns(graph, hardware, 2, capacity)
    assert plan.result.makespan_ns == best_ns


@pytest.mark.parametrize("method", METHODS)
def test_a_constraint_on_times_holds_in_the_simulation_and_not_by_idling(method):
    graph, hardware = Graph((Op("a", 5000), Op("b", 3000))), Hardware(event_latency_ns=100)
    model = streamplan.formulate(graph, hardware, method=method, work_limit=1000)
    assert model.solve().result.makespan_ns == 5000
    model.add(model.start_ns("b") >= 1000)
    assert (model.solve().result.makespan_ns, model.proved) == (8000, True)
    model.add(model.end_ns("b") <= 7000)
    with pytest.raises(streamplan.NoPlanError) as refusal:
        model.solve()
    assert refusal.value.result.status == "infeasible"


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("objective", ["latency", "throughput"])
def test_devices_are_constrained_by_their_numbers(method, objective):
    ops = tuple(Op(name, us * 1000) for name, us in zip("abcd", (9, 5, 4, 1), strict=True))
    graph, hardware = Graph(ops, (Edge("a", "d", 1000),)), Hardware(link=Link(1), device_count=2)
    options = {"method": method, "devices": 2, "streams": 1, "objective": objective, "work_limit": 2000}
    model = streamplan.formulate(graph, hardware, **options)
    assert model.solve().result.value_ns == streamplan.solve(graph, hardware, **options).result.value_ns == 10_000
    model.add(model.on_device("a", 1) == 1, model.together("a", "b") == 1)
    plan = model.solve()
    assert {"a", "b"} <= {name for stream in plan.streams if stream.device == 1 for name in stream.ops}
    assert plan.result.value_ns == 14_000


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["-o", "m.txt.gz"], "ends in .mps"),
        (["-o", "m.mps", "--fuse"], "--fuse is a search around the model"),
        (["-o", "m.mps", "--method", "cpsat"], "end its name in"),
        (["--solution", "demo.json"], "gives no variable of the model a value"),
    ],
)
def test_bad_requests_are_refused(cli, demo, words, cause):
    refused = cli("model", "demo.json", *words)
    assert refused.exit_code == 2
    assert cause in refused.stderr


def test_a_graph_too_large_for_a_model_is_refused():
    with pytest.raises(streamplan.InputError, match="takes 1 to 60 ops"):
        streamplan.formulate(fork_join(80), Hardware())
