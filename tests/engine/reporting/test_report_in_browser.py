"""Reports in a real Chromium and Firefox, offline. Each test also fails on any console error or request."""

import contextlib
import functools
import json
import os
from dataclasses import replace
from pathlib import Path

import pytest
from batches import EXAMPLES
from browser import INSTALL, Opened, chromium, firefox, launch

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
def browsers():
    """Starts each browser once, when a test first asks for it by name."""
    from playwright.sync_api import sync_playwright

    @functools.cache
    def started(name):
        if {"chromium": chromium, "firefox": firefox}[name]() is None:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(INSTALL)
        return stack.enter_context(contextlib.closing(launch(playwright, name)))

    with sync_playwright() as playwright, contextlib.ExitStack() as stack:
        yield started


@pytest.fixture(scope="module")
def browser(browsers):
    return browsers("chromium")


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
    fork_tab.page.press("#timeline", "Escape")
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
    assert (facts["waited for"], facts["released by"]) == ("aic cores", "left, at 40 us")
    assert (facts["data ready"], facts["queued"]) == ("10 us, from load", "29 us, from 11 us, after load")
    assert facts["critical path"] == "yes"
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
    assert tab.page.locator("img, image, svg a, main b:not(#next-step > b:first-child), main br").count() == 0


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
    title, facts = tab.hover(11, "sends to 2 devices")
    assert (title, facts["carries"]) == ("transfer 1: a to device 2 (7.812 KiB)", "a (7.812 KiB)")
    assert "a, 7.812 KiB to 2" in tab.labels()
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
    assert tab.page.text_content(".difference p").startswith(f"forked is 1 us behind {HOSTILE}:")
    assert tab.page.locator("img, image").count() == 0


def test_a_measured_run_lies_under_its_prediction(show, tmp_path):
    rows = [("load", 1, 0, 10), ("left", 1, 10, 45), ("right", 2, 55, 20), ("join", 1, 76, 10)]
    lines = [f"{name},Any,AI_CORE,{stream},{1000 + start},{length},1" for name, stream, start, length in rows]
    header = "Op Name,OP Type,Task Type,Stream ID,Task Start Time(us),Task Duration(us),Block Dim"
    (profile := tmp_path / "op_summary.csv").write_text("\n".join([header, *lines]))
    tab = show(*fork(), measured=profile)
    assert tab.hover(30, "stream 0")[1]["simulated"] == "10 us to 40 us"
    assert tab.hover(30, "stream 0", 1)[1]["measured"] == "10 us to 55 us"
    assert "left" in tab.page.text_content("#drift")
    assert tab.page.text_content("#verdict").startswith("Verdict: measured 86 us, predicted 71 us")
    assert "give this profile as --profile" in tab.page.text_content("#next-step")


def test_the_limit_and_the_next_command_are_on_the_first_screen(browser, cli):
    flags = "--for", "launch-list", "--capacity", "queue", "--work-limit", 5, "-o", "plan.json", "--report", "page.html"
    streamplan.save(replace(fork()[0], hardware=replace(CHIP, resources={"aic": 8})), "my graph.json")
    assert cli("solve", Path("my graph.json").resolve(), *flags).exit_code == 0
    tab = Opened(browser, Path("page.html"), 1280, 720)
    assert tab.page.text_content(".fact").startswith("Limited by the longest chain")
    assert tab.page.text_content("#next-step code").startswith(
        "streamplan export 'my graph.json' plan.json --to launch"
    )
    assert tab.page.locator("#next-step").bounding_box()["y"] < 300
    tab.page.close()


def test_replicas_that_do_better_are_the_verdict(show):
    graph = Graph([Op("a", 30_000), Op("b", 10_000)], [Edge("a", "b")], hardware=CHIP)
    tab = show(graph, streamplan.solve(graph, devices=2, objective="throughput", work_limit=20))
    assert "2 copies of the plan for 1 device give a period of 20 us" in tab.page.text_content("#verdict")
    assert tab.page.text_content("#next-step code") == "--devices 1"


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


def tall():
    """The fork; `tail` 60-65 behind `right` on its stream; `wide` 61-66 after an ordering event; 36 more streams."""
    graph, plan = fork()
    more = [Op("tail", 5000), Op("wide", 5000, demand={"aic": 4}), *(Op(f"pad{at}", 70_000) for at in range(36))]
    graph = replace(graph, ops=[*graph.ops, *more], edges=[*graph.edges, Edge("load", "tail"), Edge("load", "wide")])
    streams = [plan.streams[0], Stream(["right", "tail"]), *(Stream([op.name]) for op in more[1:])]
    return graph, Plan(streams, [*plan.events, Event("right", "wide")])


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def tall_tab(request, browsers, tmp_path_factory):
    report(*tall(), path := tmp_path_factory.mktemp("tall") / "report.html", resolve=False)
    opened = Opened(browsers(request.param), path, 1280, 720)
    yield opened
    opened.page.close()


@pytest.fixture
def small(tall_tab):
    """A page whose timeline is taller than its window of 1280x720, in each browser."""
    yield tall_tab
    tall_tab.page.evaluate("""() => {
        const search = document.getElementById("search");
        search.value = "";
        search.dispatchEvent(new Event("input"));
        document.querySelector("#timeline-zoom [data-zoom=all]").click();
        document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "Escape", bubbles: true }));
        document.activeElement.blur();
        scrollTo(0, 0);
    }""")
    troubles, tall_tab.troubles[:] = tall_tab.troubles[:], []
    assert troubles == []


def find(tab, name):
    tab.page.fill("#search", name)
    return tab.keys("Enter")


def test_each_wait_has_its_cause_and_a_click_walks_the_chain(small):
    small.page.click("#late a >> text=tail")
    title, facts = small.details()
    assert (title, facts["data ready"], facts["late by"]) == ("tail", "10 us, from load", "50 us")
    assert (facts["waited for"], facts["released by"]) == ("its stream", "right, at 60 us")
    small.page.click("#selected a.cause")
    title, facts = small.details()
    assert (title, facts["waited for"], facts["aic held by"]) == ("right", "aic cores", "left (3)")
    small.page.evaluate("() => new Promise((done) => { addEventListener('popstate', () => done()); history.back(); })")
    assert small.details()[0] == "tail"
    find(small, "wide")
    facts = small.details()[1]
    assert (facts["waited for"], facts["then paid"]) == ("an ordering event, for aic", "1 us of events")


def test_the_page_ranks_the_late_ops_as_explain_does(small):
    found = streamplan.explain(*tall(), resolve=False).late_ops
    listed = small.page.locator("#late td:first-child").all_text_contents()
    assert listed == [wait.task.name for wait in found] == ["wide", "tail", "right"]


def test_the_keyboard_alone_finds_an_op_walks_its_causes_and_reaches_a_pool(small):
    assert small.keys("/", *"wide", "Enter") == "wide"
    for _ in range(12):
        if small.page.evaluate("() => document.activeElement.id") != "timeline":
            small.keys("Tab")
    assert [small.keys("Enter") for _ in range(4)] == ["wide", "right", "left", "load"]
    assert [small.keys(key) for key in ("Escape", "ArrowRight", "ArrowDown", "w")] == ["load", "left", "right", "left"]
    assert small.keys(*["ArrowDown"] * 39) == small.keys("ArrowRight") == "aic (of 4)"
    assert small.details()[1]["held by"] == "left (3)"
    assert small.is_in_sight("#timeline .ytick text", "aic (of 4)")
    assert small.keys("Escape") is None


def test_plus_and_minus_zoom_but_not_while_one_types(small):
    whole = small.window_us()
    small.keys("+")
    first, last = small.window_us()
    assert last - first == pytest.approx(whole[1] / 2)
    small.keys("-")
    assert small.window_us() == pytest.approx(whole)
    small.keys("/", "+")
    assert (small.window_us(), small.page.input_value("#search")) == (pytest.approx(whole), "+")


def test_a_pool_names_its_holders_and_only_a_full_stretch_is_marked(small):
    small.page.mouse.click(*small.at(25, "aic (of 4)"))
    facts = small.details()[1]
    assert (facts["simulated"], facts["held by"], facts["waiting"]) == ("3 of 4", "left (3)", "right (2)\nwide (4)")
    assert small.page.locator("#selected a").all_text_contents() == ["left", "right", "wide"]
    marked = small.page.evaluate("() => document.getElementById('timeline').data.find((t) => t.name === 'full').x")
    assert marked == [pytest.approx(61, abs=0.2), pytest.approx(66, abs=0.2), None]


def test_a_queued_bar_and_a_waiting_line_name_their_op(small):
    title, facts = small.hover(20, "stream 1")
    assert (title, facts["queued"], facts["aic held by"]) == ("right", "29 us, from 11 us to 40 us", "left (3)")
    title, facts = small.hover(5, "stream 1")
    assert (title, facts["waiting"], facts["released by"]) == ("right", "11 us, from 0 us to 11 us", "load, at 10 us")


def test_clearing_the_search_keeps_the_selection(small):
    find(small, "left")
    small.page.fill("#search", "")
    assert (small.details()[0], small.shapes("selected")) == ("left", 1)


def test_an_op_clicked_in_the_graph_shows_its_details_on_screen(small):
    small.page.click("#graph-zoom [data-zoom=all]")
    small.settle()
    point = """() => {
        const graph = document.getElementById("graph"), { drawing } = JSON.parse(document.getElementById("data").text);
        graph.scrollIntoView({ block: "center" });
        const box = graph.querySelector(".nsewdrag").getBoundingClientRect(), { xaxis, yaxis } = graph.layout;
        const share = (value, [from, to]) => (value - from) / (to - from);
        const [x, y] = [share(drawing.x[3], xaxis.range), share(drawing.y[3], yaxis.range)];
        return [box.left + x * box.width, box.bottom - y * box.height];
    }"""
    small.page.mouse.click(*small.page.evaluate(point))
    assert small.details()[0] == "join"
    assert small.is_in_sight("#selected") and small.is_in_sight("#graph")


def test_at_1280x720_the_panel_covers_no_row_and_the_axis_stays(small):
    find(small, "pad35")
    assert small.is_in_sight("#timeline .ytick text", "stream 38")
    assert not small.is_in_sight("#timeline .ytick text", "stream 0")
    assert small.is_in_sight("#axis span", "40 us") and small.is_in_sight("#selected")
    plot, panel = (small.page.locator(part).bounding_box() for part in ("#timeline", "#panel"))
    assert plot["x"] + plot["width"] <= panel["x"]
    tick = small.page.locator("#axis span", has_text="40 us").bounding_box()
    assert tick["x"] + tick["width"] / 2 == pytest.approx(small.at(40, "stream 38")[0], abs=1.5)


def test_after_back_and_forward_the_controls_agree_with_the_charts(small, tmp_path):
    page, address = small.page, small.page.url
    page.uncheck("#show-arrows")
    page.uncheck("#show-pool")
    find(small, "pad7")
    page.wait_for_function("() => history.state.selected && history.state.controls.search === 'pad7'")
    (other := tmp_path / "other.html").write_text("<!doctype html><meta charset=utf-8><link rel=icon href=data:,>away")
    small.allowed.add(other.as_uri())
    page.goto(other.as_uri())
    page.evaluate("() => { setTimeout(() => history.back()); }")
    page.wait_for_function("() => document.querySelector('#timeline .ytick')")
    assert page.evaluate("() => location.href") == address
    assert (page.input_value("#search"), page.text_content("#found")[:2]) == ("pad7", "1 ")
    assert (page.is_checked("#show-arrows"), small.shapes("events"), small.details()[0]) == (False, 0, "pad7")
    assert (page.is_checked("#show-pool"), small.shapes("capacity")) == (False, 0)
    # Playwright's own clicks wait for the end of a navigation that Firefox served from its cache.
    page.evaluate("() => ['show-arrows', 'show-pool'].forEach((id) => document.getElementById(id).click())")
    assert (small.shapes("events"), small.shapes("capacity")) == (3, 1)


def layered(layers=6):
    names = [f"model.layers.{at}.self_attention.{part}_projection" for at in range(layers) for part in ("k", "v")]
    edges = [
        Edge(source, target, 2048, "hidden")
        for at, target in enumerate(names)
        for source in names[at // 2 * 2 - 2 : at // 2 * 2]
        if at > 1
    ]
    return Graph([Op(name, 10_000, weight_bytes=1024) for name in names], edges, hardware=CHIP), names


@pytest.mark.parametrize("name", ["chromium", "firefox"])
def test_a_comparison_plots_the_lag_and_shows_an_op_in_every_plan(browsers, tmp_path, name):
    graph, names = layered(3)

    def forked(*aside):
        events = [
            Event(edge.source, edge.target) for edge in graph.edges if (edge.source in aside) != (edge.target in aside)
        ]
        return Plan([Stream([name for name in names if name not in aside]), Stream(aside)], events)

    plans = {"both": forked(*names[1::2]), "ends": forked(names[1], names[5]), "one": Plan([Stream(names)])}
    report(graph, streamplan.compare(graph, methods=[], plans=plans), path := tmp_path / "report.html")
    tab = Opened(browsers(name), path, 1280, 720)
    drawn = "() => document.getElementById('lag').data.map((trace) => trace.y)"
    assert tab.page.evaluate(drawn) == [[0, 10, 0], [0, 10, 10]]
    tab.page.locator(".difference:not([hidden]) a").press("Enter")
    title, facts = tab.details()
    assert (title, tab.shapes("selected"), tab.shapes("same op")) == (names[3], 3, 1)
    assert [facts[plan].split(",")[0] for plan in plans] == ["11 us", "21 us", "30 us"]
    assert facts["ends"].endswith(f"11 us late: its stream, {names[2]}")
    tab.page.select_option("#behind", label="one")
    assert tab.page.evaluate(drawn) == [[10, 9, 9], [10, 19, 28]]
    assert tab.page.text_content(".difference:not([hidden]) p").startswith("one is 28 us behind both: 28 us built up")
    tab.page.close()
    assert tab.troubles == []


def test_devices_show_their_layers_memory_and_transfers_and_labels_keep_their_layer(show):
    graph, names = layered()
    sent = [(edge.source, edge.target) for edge in graph.edges if edge.source in names[:7] and edge.target in names[7:]]
    transfers = [Transfer(0, 1, sent[:2]), Transfer(0, 1, sent[2:])]
    tab = show(graph, Plan([Stream(names[:7]), Stream(names[7:], 1)], transfers=transfers))
    rows = [row.split("\t") for row in tab.page.locator("#devices tbody tr").all_inner_texts()]
    assert [(row[1], row[3], row[6]) for row in rows[:2]] == [
        ("model.layers.0 to model.layers.2, model.layers.3 (1 of 2 ops)", "7 KiB", "1 (6 KiB)"),
        ("model.layers.3 (1 of 2 ops), model.layers.4 to model.layers.5", "5 KiB", ""),
    ]
    assert [row[:4] for row in rows[2:]] == [
        [f"{names[4]}:hidden and 1 more", "0", "1", "4 KiB"],
        [f"{names[6]}:hidden", "0", "1", "2 KiB"],
    ]
    cut = [label for label in tab.labels() if label.endswith("ction")]
    assert [label.split("…")[0] for label in cut] == [str(at // 2) for at in range(12)]
    assert tab.hover(25, "device 0, layers")[0] == "model.layers.1"
    tab.page.click("#devices a")
    assert tab.details()[1]["carries"] == f"{names[4]}:hidden (2 KiB)\n{names[5]}:hidden (2 KiB)"


def test_bars_last_as_long_as_ops_do_when_they_share_a_pool(show):
    ops = [Op("big", 30_000, {"aic": 3}), Op("short", 10_000, {"aic": 2})]
    tab = show(Graph(ops, hardware=replace(CHIP, shared_pools=["aic"])), Plan([Stream(["big"]), Stream(["short"])]))
    assert tab.hover(15, "stream 1")[1]["duration"] == "20 us; 10 us alone"
    facts = tab.hover(15, "aic (of 4)")[1]
    assert (facts["simulated"], facts["held by"]) == ("4 of 4, full", "big (3)\nshort (1 of the 2 it wants)")


def test_a_batchs_report_names_its_job_and_the_index_stays_current(browser, tmp_path):
    for name in ("first", "second"):
        streamplan.save(fork()[0], tmp_path / f"{name}.json")
    options = {"method": "single", "work_limit": 1, "jobs": 1}
    streamplan.batch(tmp_path / "first.json", out := tmp_path / "out", report=True, **options)
    streamplan.batch([tmp_path / "first.json", tmp_path / "second.json"], out, **options)
    tab = Opened(browser, out / "reports" / "first.html")
    tab.allowed.add((out / "index.html").resolve().as_uri())
    assert tab.page.text_content("h1") == "first"
    tab.page.click("text=All jobs")
    tab.page.wait_for_url("**/index.html")
    assert tab.page.locator("td:first-child").all_text_contents() == ["first", "second"]
    assert tab.page.locator("td a").all_text_contents() == ["first"]
    assert "none yet for 1 plan" in tab.page.text_content("main p")
    tab.page.close()
    assert tab.troubles == []


def _replay_words():
    launch = {"cat": "cuda_runtime", "name": "cudaLaunchKernel", "tid": 1, "dur": 5}
    kernel = {"cat": "kernel", "name": HOSTILE, "tid": 7, "dur": 100}
    events = [
        {"ph": "X", "pid": 0, **kind, "ts": start, "args": {"correlation": at + 1, "stream": 7, "device": 0}}
        for at in range(2)
        for kind, start in ((launch, 10 * at), (kernel, 20 + 150 * at))
    ]
    Path("trace.json").write_text(json.dumps({"schemaVersion": 1, "traceEvents": events}))
    return "replay", "trace.json", "--hardware", "ascend-910b"


def _layouts_words():
    Path("config.json").write_text('{"model_type": "llama", "num_hidden_layers": 2}')
    return "layouts", "config.json", "--hardware", "cuda-h100", "--devices", 2, "--dim", "batch=4"


def _feeds_words():
    return "run", EXAMPLES / "live-feeds.json", "--stages", EXAMPLES / "feed_stages.py", "--seconds", 0.2


@pytest.mark.parametrize(
    ("words", "verdict", "series"),
    [
        (_replay_words, "20.0% off the recording", "simulated with no host"),
        (_layouts_words, "use 2 devices", "frontier"),
        (_feeds_words, "were on time", "shortest deadline"),
    ],
)
def test_a_replay_a_sweep_of_layouts_and_live_feeds_have_their_pictures(browser, cli, words, verdict, series):
    assert cli(*words(), "--report", "page.pdf").exit_code == 2
    assert cli(*words(), "--report", "page.html").exit_code == 0
    tab = Opened(browser, Path("page.html"))
    tab.settle()
    assert verdict in tab.page.text_content("#verdict")
    assert series in tab.page.locator("#charts .legendtext").all_text_contents()
    if words is _replay_words:
        assert tab.hover(150, "stream 0")[1]["simulated"] == "100 us to 200 us"
        assert tab.hover(200, "stream 0", 1)[1]["measured"] == "150 us to 250 us"
    tab.page.close()
    assert tab.troubles == []
