"""What `solve` and `compare` say of plans that share cores, which the default capacity forbids."""

from dataclasses import replace

import pytest
from random_graphs import fork_join

import streamplan
from streamplan import Hardware
from streamplan.formats.result_json import result_from_json, result_to_json
from streamplan.reporting.comparison import summary
from streamplan.reporting.result import notes

GRAPH, SHARED = fork_join(2, 6000, {"sm": 3}), Hardware(resources={"sm": 4}, shared_pools=["sm"])


def solved(hardware=SHARED, graph=GRAPH, **options):
    return streamplan.solve(graph, hardware, work_limit=50, noise=0, **options).result


def test_a_default_solve_says_what_queueing_gains_and_asking_for_it_gives_that():
    result = solved()
    assert (result.makespan_ns, result.status, result.with_queueing_ns) == (14_000, "optimal", 12_000)
    assert "With --capacity queue, a short search found a plan of 12 us simulated" in notes(result)[-1]
    assert result_from_json(result_to_json(result)).with_queueing_ns == 12_000
    assert solved(capacity="queue").makespan_ns == solved(order="fixed").makespan_ns == 12_000


def test_compare_explains_a_baseline_that_is_ahead():
    comparison = streamplan.compare(GRAPH, SHARED, methods=["opara", "auto"], work_limit=50)
    assert comparison["opara"].makespan_ns < comparison["auto"].makespan_ns
    assert any("--capacity queue" in line for line in summary(comparison))


@pytest.mark.parametrize(
    "case",
    [
        {"hardware": replace(SHARED, shared_pools=())},
        {"graph": fork_join(2, 6000, {"sm": 2})},
        {"capacity": "queue"},
        {"capacity": "strict"},
        {"streams": 1},
    ],
)
def test_there_is_no_advice_where_nothing_is_shared_or_the_user_chose(case):
    result = solved(**case)
    assert result.with_queueing_ns is None
    assert not any("--capacity" in line for line in notes(result))
