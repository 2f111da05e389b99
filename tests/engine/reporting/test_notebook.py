import pickle
from dataclasses import asdict, replace

import pytest
from hand_plans import plan
from IPython.core.formatters import DisplayFormatter
from playbacks import CHIP
from random_graphs import fork_join

from streamplan import compare, load_plan, save, solve
from streamplan.api.drawn import drawn
from streamplan.models.errors import InvalidPlanError
from streamplan.models.plan import Plan, Stream
from streamplan.models.values import show_us

GRAPH = replace(fork_join(2, demand={"aic": 1}), hardware=CHIP)


def displayed(item):
    return DisplayFormatter().format(item)[0]


@pytest.fixture(scope="module")
def solved():
    return solve(GRAPH, method="greedy", work_limit=5)


def test_a_solved_plan_draws_itself(solved):
    shown = displayed(solved)
    assert f"{show_us(solved.result.makespan_ns)} simulated" in shown["image/svg+xml"]
    assert shown["text/plain"] == repr(solved) and solved.graph is None


def test_a_copy_is_equal_has_no_picture_and_says_how_to_get_one(solved, tmp_path):
    save(solved, tmp_path / "plan.json")
    assert pickle.dumps(solved) == pickle.dumps(replace(solved)) and "_draw" not in asdict(solved)
    for copy in pickle.loads(pickle.dumps(solved)), replace(solved), load_plan(tmp_path / "plan.json"):
        assert copy == solved and displayed(drawn(GRAPH, copy)) == displayed(solved)
        assert list(displayed(copy)) == ["text/plain"] and "drawn(graph, plan)" in displayed(copy)["text/plain"]


def test_a_changed_plan_is_drawn_as_it_is_now(solved):
    serial = replace(solved, streams=[Stream([GRAPH.ops[at].name for at in GRAPH.order])], events=())
    assert "image/svg+xml" not in displayed(serial)
    assert "1 stream, 0 events" in displayed(drawn(GRAPH, serial))["image/svg+xml"]
    with pytest.raises(InvalidPlanError):
        drawn(GRAPH, plan("x"))


def test_a_comparison_draws_its_rows_and_leaves_the_users_plans_alone():
    mine = Plan([Stream([GRAPH.ops[at].name for at in GRAPH.order])])
    compared = compare(GRAPH, methods=["greedy"], plans={"mine": mine, "broken": plan("x")}, work_limit=5)
    svg = displayed(compared)["image/svg+xml"]
    assert "greedy: " in svg and "mine: " in svg and "broken: " not in svg
    assert "greedy: " not in displayed(replace(compared, methods=compared.methods[1:]))["image/svg+xml"]
    assert list(displayed(mine)) == list(displayed(pickle.loads(pickle.dumps(compared)))) == ["text/plain"]
