"""What is particular to the MILP event placer."""

from random_graphs import fork_join

from streamplan import Hardware, Request
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.events import with_data_events
from streamplan.heuristics.structure.problem import Problem
from streamplan.solvers.milp.events.placer import place_events


def test_placement_claims_nothing_about_streams_that_are_too_long():
    problem = Problem.of(fork_join(120), Hardware("any", {}, 100, 100, 0), Request())
    given = with_data_events(problem, range(problem.size), [op % 4 for op in range(problem.size)])
    proposal = place_events(problem, given, Budget(work=1000))
    assert (proposal.schedule, proposal.bound_ns, proposal.impossible) == (None, 0, None)
