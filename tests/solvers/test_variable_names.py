"""Every model that reaches a solver names its variables, so that a person can read it as a file."""

import re

import pulp
import pytest
from brute_force_devices import problem_of, tiny_case
from ortools.sat.python import cp_model
from random_graphs import random_case

from streamplan import Request
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.loads import LoadRule
from streamplan.heuristics.structure.events import with_data_events
from streamplan.heuristics.structure.problem import Problem
from streamplan.solvers.cpsat.devices import latency as cpsat_latency
from streamplan.solvers.cpsat.devices import throughput as cpsat_throughput
from streamplan.solvers.cpsat.devices.latency_variables import LinkDetail
from streamplan.solvers.cpsat.events.given_streams import GivenStreams
from streamplan.solvers.cpsat.events.vector_clocks import VectorClockModel
from streamplan.solvers.cpsat.streams.fixed_order import FixedOrderModel
from streamplan.solvers.cpsat.streams.free_order import FreeOrderModel
from streamplan.solvers.cpsat.streams.relaxation import build_relaxation
from streamplan.solvers.milp.backend.model import MilpModel
from streamplan.solvers.milp.devices import latency as milp_latency
from streamplan.solvers.milp.devices import throughput as milp_throughput
from streamplan.solvers.milp.streams.exact import add_exact_constraints
from streamplan.solvers.milp.streams.variables import StreamVariables
from streamplan.solvers.shared.transfers import Traffic

HORIZON_NS = 100_000
PROMISES = [("windows", "free"), ("strict", "free"), ("queue", "free"), ("queue", "fixed")]


def assert_readable(model):
    """CP-SAT also stores constants as variables, and those need no name."""
    if isinstance(model, cp_model.CpModel):
        names = [variable.name for variable in model.proto.variables if len(set(variable.domain)) > 1]
    else:
        names = [variable.name for variable in model.lp.variables()]
    assert len(set(names)) == len(names) > 0
    assert [name for name in names if not re.fullmatch(r"[a-z][a-z_0]{2,}(\(\d+(,\d+)*\))?", name)] == []


@pytest.mark.parametrize(("capacity", "order"), PROMISES)
def test_the_models_for_one_device_have_distinct_names(capacity, order):
    problem, budget = Problem.of(*random_case(3, 9), Request(capacity=capacity, order=order)), Budget(work=10**6)
    assert_readable(build_relaxation(problem, 3, HORIZON_NS, budget).model)
    assert_readable((FixedOrderModel if order == "fixed" else FreeOrderModel)(problem, 3, HORIZON_NS, budget).model)
    given = GivenStreams(problem, with_data_events(problem, range(9), [op % 3 for op in range(9)]))
    assert_readable(VectorClockModel(given, given.candidates(HORIZON_NS), HORIZON_NS, budget).model)
    v = StreamVariables.of_every_plan(problem, 3, HORIZON_NS)
    add_exact_constraints(v, break_symmetry=True)
    assert_readable(v.model)


@pytest.mark.parametrize("seed", [1, 2, 4, 5, 7, 8])
def test_the_models_for_several_devices_have_distinct_names(seed):
    problem, budget = problem_of(*tiny_case(seed), "latency"), Budget(work=10**6)
    traffic, rule, place = Traffic(problem), LoadRule(problem), [devices[0] for devices in problem.allowed]
    assert_readable(cpsat_latency.build_latency_model(traffic, LinkDetail.TRANSFERS, HORIZON_NS, budget).model)
    assert_readable(cpsat_throughput.ThroughputModel(rule, place, None, budget, 0, 100).model)
    assert_readable(milp_latency.build_latency_model(traffic, HORIZON_NS, with_transfers=True).model)
    assert_readable(milp_throughput.ThroughputModel(rule, milp_throughput.bundles_of(rule), HORIZON_NS).model)


@pytest.mark.parametrize("suffix", ["lp", "mps"])
def test_highs_reads_the_names_back_from_a_file(suffix, tmp_path):
    import highspy

    v = StreamVariables.of_every_plan(Problem.of(*random_case(3, 5), Request(capacity="queue")), 2, HORIZON_NS)
    add_exact_constraints(v, break_symmetry=True)
    path, highs = str(tmp_path / f"model.{suffix}"), highspy.Highs()
    (pulp.LpProblem.writeLP if suffix == "lp" else pulp.LpProblem.writeMPS)(v.model.lp, path)
    highs.silent()
    highs.readModel(path)
    assert set(highs.getLp().col_names_) == {variable.name for variable in v.model.lp.variables()} > {"start(0)"}


def test_names_do_not_change_the_order_of_the_columns():
    model = MilpModel()
    model.add(model.binary("zebra") + model.binary("ant") >= 1)
    assert [variable.name for variable in model.lp.variables()] == ["zebra", "ant"]
