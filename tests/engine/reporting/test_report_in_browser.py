"""Reports in a real Chromium, offline and without WebGL. Each test also fails on any console error or request."""

import json
import os
from dataclasses import replace

import pytest
from browser import INSTALL, Opened, chromium, launched

import streamplan
from streamplan import Edge, Event, Graph, Hardware, Link, Op, Plan, Stream, Transfer
from streamplan.api.report import report

CHIP = Hardware(name="chip", resources={"aic": 4}, event_latency_ns=1000, link=Link(bandwidth_gb_s=1))
HOSTILE = "</script><img src=x onerror=alert(1)>"
MARKUP = [HOSTILE, "<b>&amp;</b><br>$x^2$ %{x}", '<a href="x">y</a><!--', "{{ 7*7 }} \\n"]


def fork(names=("load", "left", "right", "join")):
    """load 0-10, left 10-40; right is ready at 11 and queues for left's cores, 40-60; join 61-71."""
    load, left, right, join = names
    ops = [
        Op(load, 10_000),
        Op(left, 30_000, demand={"aic": 3}, type="MatMul"),
        Op(right, 20_000, demand={"aic": 2}),
        Op(join, 10_000),
    ]
    graph = Graph(ops, [Edge(load, left), Edge(load, right), Edge(left, join), Edge(right, join)], hardware=CHIP)
    return graph, Plan([Stream([load, left, join]), Stream([right])], [Event(load, right), Event(right, join)])


@pytest.fixture(scope="module")
def browser():
    if chromium() is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(INSTALL)
    with launched() as running:
        yield running


@pytest.fixture
def show(browser, tmp_path):
    tabs = []

    def opened(graph, plan, name="report.html", **more):
        report(graph, plan, tmp_path / name, resolve=False, **more)
        tabs.append(Opened(browser, tmp_path / name))
        return tabs[-1]

    yield opened
    for tab in tabs:
        tab.page.close()
        assert tab.troubles == []


@pytest.fixture(scope="module")
def fork_tab(browser, tmp_path_factory):
    report(*fork(), path := tmp_path_factory.mktemp("fork") / "report.html", resolve=False)
    return Opened(browser, path)


@pytest.fixture
def tab(fork_tab):
    """Opening a page takes most of a test's time, so these share one, and put it back as it was."""
    yield fork_tab
    fork_tab.page.keyboard.up("Control")
    fork_tab.page.fill("#search", "")
    fork_tab.page.check("#show-arrows")
    for chart in ("graph", "timeline"):
        fork_tab.page.click(f"#{chart}-zoom [data-zoom=all]")
    troubles, fork_tab.troubles[:] = fork_tab.troubles[:], []
    assert troubles == []


def test_the_timeline_shows_what_the_rules_give_and_hover_tells_it(tab):
    assert "71 us simulated" in tab.page.text_content("#verdict")
    assert sorted(tab.labels()) == sorted(tab.labels("graph")) == ["join", "left", "load", "right"]
    assert tab.shapes("events") == 2
    title, facts = tab.hover(50, "stream 1")
    assert (title, facts["simulated"], facts["holds"]) == ("right", "40 us to 60 us", "2 aic")
    assert (facts["waits for"], facts["idle before"], facts["queued for cores"]) == ("load", "11 us", "29 us")
    assert facts["critical path"] == "it waited for cores"
    assert [tab.hover(time, "aic (of 4)")[1]["simulated"] for time in (5, 25, 50)] == ["0 of 4", "3 of 4", "2 of 4"]
    assert tab.hover(68, "stream 1") == (None, {})
    tab.page.uncheck("#show-arrows")
    assert tab.shapes("events") == 0


def test_a_drag_the_wheel_and_the_buttons_zoom(tab):
    whole = tab.window_us()
    tab.drag(42, 58, "stream 1")
    assert tab.window_us() == pytest.approx([42, 58], abs=0.2)
    assert tab.labels() == ["right"]
    assert tab.hover(43, "aic (of 4)")[1]["simulated"] == "2 of 4"
    tab.page.click("#timeline-zoom [data-zoom=out]")
    assert tab.window_us() == pytest.approx([34, 66], abs=0.4)
    tab.page.mouse.dblclick(*tab.at(50, "stream 0"))
    assert tab.window_us() == pytest.approx(whole)
    tab.page.mouse.move(*tab.at(20, "stream 0"))
    tab.page.keyboard.down("Control")
    tab.page.mouse.wheel(0, -100)
    first, last = tab.window_us()
    assert 0 < first < 20 < last < 60


def test_search_finds_by_name_and_type_and_goes_to_each_match(tab):
    for query, count in (("matmul", "1 match"), (".*", "0 matches"), ("O", "2 matches")):
        tab.page.fill("#search", query)
        assert tab.page.text_content("#found") == count
    visited = []
    for _ in range(3):
        tab.page.press("#search", "Enter")
        visited.append(tab.page.text_content("#selected strong"))
    assert visited == ["load", "join", "load"]
    tab.page.locator("#graph").scroll_into_view_if_needed()
    box = tab.page.locator("#graph .textpoint text").get_by_text("right").bounding_box()
    tab.page.mouse.click(box["x"] + 3, box["y"] + 3)
    assert tab.page.text_content("#selected strong") == "right"


def test_markup_in_any_name_is_shown_as_text(show):
    graph, plan = fork(MARKUP)
    ops = [replace(op, duration_ns=10_000, demand={HOSTILE: 1}, type=HOSTILE) for op in graph.ops]
    chip = Hardware(name=HOSTILE, resources={HOSTILE: 4})
    tab = show(replace(graph, ops=ops, name=HOSTILE, hardware=chip), plan)
    assert sorted(tab.labels()) == sorted(MARKUP)
    assert tab.page.text_content("h1") == HOSTILE
    title, facts = tab.hover(5, "stream 0")
    assert (title, facts["type"], facts["holds"]) == (HOSTILE, HOSTILE, f"1 {HOSTILE}")
    tab.page.fill("#search", HOSTILE)
    tab.page.press("#search", "Enter")
    assert tab.page.text_content("#selected strong") == HOSTILE
    assert tab.page.locator("img, image, svg a, main b, main br").count() == 0


def test_markup_is_text_in_the_svg_too(show):
    graph, plan = fork(("load", HOSTILE, "right", "join"))
    tab = show(graph, plan, "picture.svg")
    assert HOSTILE in tab.page.evaluate("() => document.documentElement.textContent")
    assert tab.page.evaluate("() => document.querySelectorAll('img, script, parsererror').length") == 0


def test_chinese_names_are_drawn_with_their_own_glyphs(show):
    """A missing glyph is the same box for every character, so these two would look alike."""
    graph = Graph([Op("注意力", 1000), Op("归一化", 1000)], hardware=CHIP)
    tab = show(graph, Plan([Stream(["注意力"]), Stream(["归一化"])]))
    assert tab.labels() == ["注意力", "归一化"]
    shots = []
    for name in tab.labels():
        tab.page.fill("#search", name)
        tab.page.press("#search", "Enter")
        shots.append(tab.page.locator("#selected strong").screenshot())
    assert shots[0] != shots[1], INSTALL


def test_the_page_forbids_the_network_and_foreign_scripts(tab):
    refused = """async () => {
        const seen = new Promise((done) => addEventListener("securitypolicyviolation", done));
        document.body.append(Object.assign(document.createElement("script"), { textContent: "window.ran = true" }));
        return [(await seen).effectiveDirective, window.ran ?? false];
    }"""
    assert tab.page.evaluate(refused) == ["script-src-elem", False]
    assert tab.page.get_attribute("[http-equiv=Content-Security-Policy]", "content").startswith("default-src 'none';")
    tab.settle()
    assert all("Content Security Policy" in trouble for trouble in tab.troubles)
    tab.troubles.clear()


def test_transfers_are_dashed_and_links_unfold(show):
    graph = Graph([Op(name, 5000) for name in "abc"], [Edge("a", "b", 4000), Edge("a", "c", 8000)], hardware=CHIP)
    streams = [Stream([name], device) for device, name in enumerate("abc")]
    tab = show(graph, Plan(streams, transfers=[Transfer(0, 1, [("a", "b")]), Transfer(0, 2, [("a", "c")])]))
    assert (tab.shapes("transfers"), tab.shapes("transfers", "graph")) == (4, 2)
    assert tab.page.locator("#graph path[style*=dasharray]").count() == 2
    assert tab.page.text_content("#graph-colours") == "device 0device 1device 2"
    assert tab.hover(11, "sends to 2 devices")[1]["on"] == "link 0 to 2"
    tab.page.check("#show-links")
    assert tab.hover(7, "link 0 to 1")[1]["simulated"] == "5 us to 9 us"
    tab.page.check("#show-memory")
    assert tab.hover(12, "device 2, live (peak 7.812 KiB)")[1]["simulated"] == "7.813 KiB"


def test_a_comparison_has_its_timelines_on_one_axis(show):
    graph, plan = fork()
    serial = Plan([Stream(["load", "right", "left", "join"])])
    tab = show(graph, streamplan.compare(graph, methods=[], plans={"forked": plan, HOSTILE: serial}))
    headings = tab.page.locator("#timeline .annotation-text").all_text_contents()
    assert headings == [f"{HOSTILE}: 70 us", "forked: 71 us"]
    assert [tab.hover(20, "stream 0", nth)[0] for nth in (0, 1)] == ["right", "left"]
    assert tab.page.locator("#ranking .ytick").all_text_contents() == [HOSTILE, "forked"]


def test_a_measured_run_lies_under_its_prediction(show, tmp_path):
    rows = [("load", 1, 0, 10), ("left", 1, 10, 45), ("right", 2, 55, 20), ("join", 1, 76, 10)]
    lines = [f"{name},Any,AI_CORE,{stream},{1000 + start},{length},1" for name, stream, start, length in rows]
    header = "Op Name,OP Type,Task Type,Stream ID,Task Start Time(us),Task Duration(us),Block Dim"
    (profile := tmp_path / "op_summary.csv").write_text("\n".join([header, *lines]))
    tab = show(*fork(), measured=profile)
    assert tab.hover(30, "stream 0")[1]["simulated"] == "10 us to 40 us"
    assert tab.hover(30, "stream 0", 1)[1]["measured"] == "10 us to 55 us"
    assert "left" in tab.page.text_content("#drift")


@pytest.mark.parametrize("ops", [[], [Op("a", 0), Op("b", 0)]])
@pytest.mark.parametrize("objective", ["latency", "throughput"])
def test_graphs_that_take_no_time_are_drawn(show, ops, objective):
    graph = Graph(ops, hardware=CHIP)
    tab = show(graph, streamplan.solve(graph, method="greedy", work_limit=1, objective=objective))
    assert "0 us simulated" in tab.page.text_content("#verdict")
    assert tab.window_us()[1] > 0


def test_the_sweep_is_drawn_with_its_bound(show):
    graph, _ = fork()
    plan = streamplan.solve(graph, method="greedy", streams="1-3", work_limit=1)
    drawn = "() => document.querySelector('#sweeps .js-plotly-plot').data.map((trace) => [trace.name, trace.y])"
    lines = dict(show(graph, plan).page.evaluate(drawn))
    assert lines["best plan"] == [row.makespan_ns / 1000 for row in plan.result.sweep]
    assert lines["proven bound"] == [row.lower_bound_ns / 1000 for row in plan.result.sweep]


def test_twenty_thousand_ops_stay_small_and_each_can_be_found(show, tmp_path):
    names = [f"model/layers.{at // 40}/self_attention/projection_{at}" for at in range(20_000)]
    edges = [Edge(first, second, 64) for first, second in zip(names, names[2:], strict=False)]
    graph = Graph([Op(name, 1000, demand={"aic": 2}) for name in names], edges, hardware=CHIP)
    tab = show(graph, Plan([Stream(names[0::2]), Stream(names[1::2])]))
    assert (tmp_path / "report.html").stat().st_size < 15e6
    assert len(json.dumps(tab.page.evaluate("() => document.getElementById('timeline').data"))) < 50_000
    tab.page.fill("#search", "projection_12345")
    tab.page.press("#search", "Enter")
    assert tab.window_us() == pytest.approx([6168.5, 6176.5])
    assert tab.hover(6172.5, "stream 1")[0] == names[12345]
    assert any(label.endswith("12345") for label in tab.labels("graph"))
