import csv
import json
from pathlib import Path

import pytest
from hand_plans import plan
from random_graphs import fork_join, random_case, spec_example

import streamplan
from streamplan import Event, Hardware, Plan, Stream
from streamplan.driver.methods import METHODS


@pytest.fixture(autouse=True)
def registry():
    before = dict(METHODS)
    yield
    METHODS.clear()
    METHODS.update(before)


def round_robin(graph, hardware, cap):
    names = [graph.ops[at].name for at in graph.order]
    return [names[lane::cap] for lane in range(cap)]


def test_every_row_is_a_checked_plan_against_one_bound():
    graph, hardware = random_case(5, 12)
    comparison = streamplan.compare(graph, hardware, work_limit=60, streams="1-3")
    wanted = {
        "single",
        "ge-weighted",
        "apex",
        "nimble",
        "opara",
        "heft",
        "ios",
        "article",
        "dp",
        "cpsat",
        "milp",
        "auto",
    }
    assert wanted <= {row.method for row in comparison.methods}
    for row in comparison.methods:
        verdict = streamplan.check(graph, row.plan)
        assert (row.makespan_ns, row.streams, row.queued_ns) == (
            verdict.makespan_ns,
            verdict.streams,
            verdict.queued_ns,
        )
        assert row.gap == pytest.approx(row.makespan_ns / comparison.lower_bound_ns - 1)
    assert comparison.lower_bound_ns <= comparison["auto"].makespan_ns < comparison["single"].makespan_ns
    informed = streamplan.solve(graph, hardware, method="article", capacity="queue", work_limit=60, streams="1-3")
    assert comparison.profile_gain == comparison["article-structure"].makespan_ns / informed.result.makespan_ns


def test_methods_that_cannot_run_say_so_and_the_rest_go_on():
    streamplan.register_method("broken", lambda *_: 1 / 0)
    streamplan.register_method("forgetful", lambda *_: [["cut0"]])
    methods = ["cpsat", "broken", "forgetful", "greedy"]
    rows = streamplan.compare(fork_join(2, blocks=1700), Hardware(), methods=methods, streams=2, work_limit=9).methods
    assert [row.status for row in rows] == ["skipped", "failed", "skipped", "optimal"]
    assert "takes up to" in rows[0].reason
    assert "ZeroDivisionError" in rows[1].reason
    assert "no stream runs" in rows[2].reason
    missing = streamplan.compare(*random_case(1, 8), methods=["milp"], solver="no-such", work_limit=9)["milp"]
    assert (missing.status, "no-such" in missing.reason) == ("skipped", True)


@pytest.mark.parametrize("queues", [False, True])
def test_a_registered_method_gets_its_events_and_the_capacity_that_it_runs_under(queues):
    streamplan.register_method("mine", round_robin, queues=queues)
    graph, hardware = fork_join(6, demand={"aic": 2}), Hardware("h", {"aic": 4}, 10, 10)
    solved = streamplan.solve(graph, hardware, method="mine", streams=2, work_limit=50)
    assert [list(stream.ops) for stream in solved.streams] == round_robin(graph, hardware, 2)
    assert solved.request.capacity == ("queue" if queues else "windows")
    assert streamplan.check(graph, solved)


def test_a_built_in_name_cannot_be_taken():
    with pytest.raises(streamplan.InputError, match="built in"):
        streamplan.register_method("heft", round_robin)


def test_a_baseline_runs_under_its_authors_rules_and_says_so():
    with pytest.warns(streamplan.StreamplanWarning, match="--capacity is queue"):
        solved = streamplan.solve(*random_case(0, 20), method="ge-weighted", capacity="strict", work_limit=20)
    assert (solved.request.capacity, solved.request.order) == ("queue", "fixed")
    assert streamplan.solve(fork_join(12), Hardware(), method="opara", work_limit=20).result.streams == 12
    assert streamplan.solve(fork_join(12), Hardware(), method="opara", streams=3, work_limit=20).result.streams == 3


def test_the_command_adds_users_plans_and_prints_a_table_csv_or_json(cli):
    streamplan.save(spec_example()[0], "demo.json")
    streamplan.save(Plan([Stream(["qk"]), Stream(["norm", "add"])], [Event("qk", "add")]), "=mine.json")
    streamplan.save(plan("ab"), "other.json")
    words = "compare", "demo.json", "=mine.json", "other.json", "--methods", "single,greedy", "--work-limit", 20
    rows = json.loads(cli(*words, "--json", "-o", "rows.csv").stdout)["methods"]
    expected = [("single", 18.5), ("greedy", 15.9), ("=mine.json", 16.05), ("other.json", None)]
    assert [(row["method"], row["makespan_us"]) for row in rows] == expected
    assert rows[-1]["status"] == "invalid"
    for text in (Path("rows.csv").read_text(), cli(*words, "--csv").stdout):
        assert [row["method"] for row in csv.DictReader(text.splitlines())] == [
            "single",
            "greedy",
            "'=mine.json",
            "other.json",
        ]
    assert cli(*words).stdout.splitlines()[4].split()[:5] == ["=mine.json", "2", "16.050", "1.153x", "1"]
    assert cli("compare", "demo.json", "--methods", "hfet").exit_code == 2
