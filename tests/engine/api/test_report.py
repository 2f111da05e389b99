"""Reports as files: what they claim, what they refuse, and the commands that write them."""

import html
import json
import re
from dataclasses import replace
from functools import partial
from itertools import combinations
from urllib.parse import unquote

import pytest
from batches import EXAMPLES, graphs
from click.testing import CliRunner

import streamplan
from streamplan import Graph, InputError, Op, Plan, Stream, StreamplanWarning
from streamplan.cli import main
from streamplan.reporting.html.layout import layered

TOWERS = str(EXAMPLES / "towers.json")
QUICK = ["--method", "greedy", "--work-limit", "20"]
report = partial(streamplan.report, resolve=False)


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)))


def verdict(path):
    return html.unescape(re.search(r'<p id="verdict">(.*?)</p>', path.read_text())[1])


def data(path):
    return json.loads(re.search(r'id="data">(.*?)</script>', path.read_text())[1])


@pytest.fixture(scope="module")
def solved():
    return streamplan.solve(TOWERS, method="greedy", work_limit=20)


def test_a_stored_result_gives_its_bound_and_sweep_to_its_own_plan(solved, tmp_path):
    assert report(TOWERS, solved, page := tmp_path / "a.html").makespan_ns == solved.result.makespan_ns
    assert "above the best possible" in verdict(page)
    assert data(page)["sweeps"][0]["bounds"] == [row.lower_bound_ns for row in solved.result.sweep]


@pytest.mark.parametrize("change", ["value", "bound", "hardware", "digest", "absent"])
def test_a_stored_result_that_does_not_match_is_left_out(solved, tmp_path, change):
    plan, hardware = {
        "value": (replace(solved, result=replace(solved.result, makespan_ns=1)), None),
        "bound": (replace(solved, result=replace(solved.result, lower_bound_ns=10**9)), None),
        "hardware": (solved, replace(solved.hardware, max_events=999)),
        "digest": (replace(solved, graph_digest=None), None),
        "absent": (Plan(solved.streams, solved.events, core_limits=solved.core_limits), None),
    }[change]
    report(TOWERS, plan, page := tmp_path / "a.html", hardware=hardware)
    assert f"takes {solved.result.makespan_ns / 1000:g} us simulated" in verdict(page)
    assert "best possible" not in verdict(page)
    assert data(page)["sweeps"] == []
    assert ("that the plan stores are left out" in page.read_text()) == (change != "absent")


def test_a_stored_status_and_speed_up_are_not_believed(solved, tmp_path):
    report(TOWERS, solved, honest := tmp_path / "a.html")
    boast = replace(solved.result, status="optimal", single_stream_ns=10**9, events=0)
    report(TOWERS, replace(solved, result=boast), edited := tmp_path / "b.html")
    assert verdict(edited) == verdict(honest)


def test_a_plan_that_check_refuses_is_not_recommended(tmp_path):
    """Without its event, b queues for a's cores. The time stays the recorded one, and the promise is broken."""
    chip = streamplan.Hardware("chip", {"aic": 4})
    graph = Graph([Op(name, 1000, {"aic": 4}) for name in "ab"], hardware=chip)
    edited = replace(streamplan.solve(graph, method="greedy", work_limit=1), streams=[Stream(["a"]), Stream(["b"])])
    with pytest.warns(StreamplanWarning, match="breaks its own promise"):
        assert report(graph, edited, page := tmp_path / "a.html").makespan_ns == edited.result.makespan_ns
    assert verdict(page).startswith('Verdict: the plan runs, but breaks its own promise: pool "aic"')
    assert data(page)["sweeps"] == []


@pytest.mark.parametrize(("second_stream", "arrows"), [(2, [[0, 1]]), (1, [])])
def test_a_measured_run_has_the_arrows_of_its_plan_only_if_that_ran(tmp_path, second_stream, arrows):
    graph = Graph([Op("a", 5000), Op("b", 5000)], [streamplan.Edge("a", "b")])
    plan = Plan([Stream(["a"]), Stream(["b"])], [streamplan.Event("a", "b")])
    profile, page = tmp_path / "kernel_details.csv", tmp_path / "a.html"
    profile.write_text(f"Name,Stream ID,Start Time(us),Duration(us)\na,1,0,5\nb,{second_stream},6,5\n")
    report(graph, plan, page, measured=profile)
    assert data(page)["runs"][1]["events"] == arrows
    assert page.read_text().count(">Predicted against measured<") == 1


def test_a_plan_for_other_durations_warns(solved, tmp_path):
    graph = streamplan.load_graph(TOWERS)
    slower = replace(graph, ops=[replace(graph.ops[0], duration_ns=99_000), *graph.ops[1:]])
    with pytest.warns(StreamplanWarning, match="another graph"):
        report(slower, solved, tmp_path / "a.html")


def test_a_comparison_of_another_graph_is_refused(tmp_path):
    comparison = streamplan.compare(Graph([Op("a", 1000)]), methods=[], plans={"mine": Plan([Stream(["a"])])})
    with pytest.raises(InputError, match="another graph"):
        report(Graph([Op("a", 2000)]), comparison, tmp_path / "a.html")


@pytest.mark.parametrize("name", ["zoo:random-layered", "zoo:inception-v3", "zoo:moe"])
def test_edges_lead_to_the_right_and_no_two_ops_overlap(name):
    graph = streamplan.load_graph(name)
    layers, heights = layered(graph)
    assert all(layers[source] < layers[target] for source, target, _, _ in graph.dependencies)
    places = combinations(zip(layers, heights, strict=True), 2)
    assert all(first[0] != second[0] or abs(first[1] - second[1]) > 0.999 for first, second in places)


@pytest.mark.parametrize(("name", "start"), [("a.HTML", b"<!doctype"), ("a.svg", b"<"), ("a.png", b"\x89PNG")])
def test_the_suffix_chooses_the_kind(solved, tmp_path, name, start):
    streamplan.save(solved, plan := tmp_path / "plan.json")
    done = run("report", TOWERS, plan, "-o", tmp_path / name, "--json", "--no-resolve")
    assert json.loads(done.stdout)["makespan_us"] == solved.result.makespan_ns / 1000
    assert (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize("command", ["solve", "compare"])
@pytest.mark.parametrize(
    ("name", "advice"), [("a.pdf", ".html, .svg or .png"), ("no/a.html", "does not exist"), ("out.html", "own file")]
)
def test_a_report_that_cannot_be_written_is_refused_before_solving(tmp_path, command, name, advice):
    done = run(command, TOWERS, "-o", tmp_path / "out.html", "--report", tmp_path / name)
    assert (done.exit_code, done.stderr.count("\n")) == (2, 1)
    assert advice in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_report_solves_again_for_its_explanation_unless_told_not_to(tmp_path):
    graph, plan = Graph([Op("a", 9000), Op("b", 9000)]), Plan([Stream(["a", "b"])])
    streamplan.report(graph, plan, full := tmp_path / "a.html")
    report(graph, plan, quick := tmp_path / "b.html")
    assert ["re-solving is off" in page.read_text() for page in (full, quick)] == [False, True]


def test_an_invalid_plan_leaves_the_old_report(tmp_path):
    streamplan.save(Plan([Stream(["features"])]), plan := tmp_path / "plan.json")
    (page := tmp_path / "a.html").write_text("old")
    done = run("report", TOWERS, plan, "-o", page)
    assert (done.exit_code, page.read_text()) == (1, "old")
    assert "no stream runs" in done.stderr


def test_solve_draws_its_plan_and_prints_a_timeline_on_request(tmp_path):
    done = run("solve", TOWERS, *QUICK, "--report", page := tmp_path / "a.html")
    assert verdict(page) == done.stdout.splitlines()[-1]
    assert "stream 0" not in done.stdout
    assert "stream 0" in run("solve", TOWERS, *QUICK, "--timeline").stdout


def test_compare_draws_every_row_with_the_fastest_first(tmp_path):
    done = run(
        "compare", TOWERS, "--methods", "heft,greedy", "--work-limit", 20, "--json", "--report", tmp_path / "a.html"
    )
    values = sorted(round(row["makespan_us"] * 1000) for row in json.loads(done.stdout)["methods"])
    assert [each["end"] for each in data(tmp_path / "a.html")["runs"]] == values


def test_a_resumed_batch_gains_reports_and_loses_those_of_older_plans(tmp_path):
    models, out = graphs(tmp_path / "models", "index.json", "图 #1.json"), tmp_path / "out"
    (models / "broken.json").write_text("{")
    streamplan.batch(models, out, method="greedy", work_limit=20, jobs=1)
    assert not (out / "index.html").exists()
    assert "2 kept from before" in run("batch", models, "-o", out, *QUICK, "--report").stdout
    index = (out / "index.html").read_text()
    links = [out / unquote(link) for link in re.findall(r'<a href="(.*?)"', index)]
    assert ("broken" in index, len(links)) == (True, 2)
    assert all("streams and" in verdict(link) for link in links)
    streamplan.batch(models / "index.json", out, method="greedy", work_limit=20, streams=1)
    assert not (out / "reports" / "index.html").exists()
    assert "<a href" not in (out / "index.html").read_text()
