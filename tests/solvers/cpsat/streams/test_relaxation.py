import pytest
from brute_force import best_makespan_ns
from ortools.sat.python import cp_model
from random_graphs import random_case

from streamplan import Request
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.greedy import greedy_solution
from streamplan.heuristics.structure.problem import Problem
from streamplan.solvers.cpsat.backend.solver import minimise
from streamplan.solvers.cpsat.streams.relaxation import build_relaxation
from streamplan.solvers.cpsat.streams.solutions import hint_values
from streamplan.solvers.shared.incumbent import Incumbent


@pytest.mark.parametrize("free_events", [False, True])
def test_the_hint_is_complete_and_feasible(free_events):
    for seed in range(15):
        problem = Problem.of(*random_case(seed, 20, free_events, labels=0.2 * (seed % 2)), Request())
        solution = greedy_solution(problem, 4, Budget(work=10))
        relaxation = build_relaxation(problem, 4, solution.score[1], Budget(work=1000))
        relaxation.model.set_hint(
            hint_values(relaxation, Incumbent(problem).offer(solution.schedule(), Budget(work=1)))
        )
        assert len(relaxation.model.proto.solution_hint.vars) == len(relaxation.model.proto.variables)
        solver = cp_model.CpSolver()
        solver.parameters.fix_variables_to_their_hinted_value = True
        solver.parameters.num_workers = 1
        assert solver.solve(relaxation.model) == cp_model.OPTIMAL
        assert solver.objective_value * relaxation.unit_ns == solution.score[1]


@pytest.mark.parametrize("free_events", [False, True])
def test_no_plan_beats_its_optimum_and_with_free_events_one_meets_it(free_events):
    for seed in range(12):
        graph, hardware = random_case(seed, 4 + seed % 2, free_events, labels=0.3 * (seed % 3 == 0))
        best = best_makespan_ns(graph, hardware, 3)
        relaxation = build_relaxation(Problem.of(graph, hardware, Request()), 3, 100_000, Budget(work=1000))
        bound = minimise(relaxation.model, Budget(work=1000), lambda _: None).bound * relaxation.unit_ns
        assert bound == best if free_events else bound <= best
