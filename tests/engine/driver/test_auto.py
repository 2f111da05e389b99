"""`auto` loses to no direct method, and more devices, streams or work do not make it clearly worse."""

import math
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from random_graphs import random_case
from random_requests import losses, random_request, value_ns

import streamplan
from streamplan.driver.methods import METHODS, is_users
from streamplan.driver.strategy.streams import baselines, large_graphs
from streamplan.driver.strategy.streams.search import StreamSearch

TESTS = Path(__file__).parents[2]

pytestmark = pytest.mark.filterwarnings("ignore::streamplan.StreamplanWarning")


def solved(name, **options):
    folder = TESTS / "cases" / "auto-loses"
    files = streamplan.load_graph(folder / f"{name}.json"), streamplan.load_hardware(folder / f"{name}.hardware.json")
    return streamplan.solve(*files, streams="1-2", workers=1, work_limit=100, **options).result


@pytest.mark.parametrize("seed", range(40))
def test_no_direct_method_beats_auto_under_the_same_request(seed):
    graph, hardware, options = random_request(seed)
    assert losses(graph, hardware, options) == {}


def test_the_random_requests_mostly_have_plans_to_compare():
    assert sum(value_ns(*random_request(seed), "greedy") < math.inf for seed in range(40)) > 25


def test_auto_includes_every_direct_method():
    direct = {name for name, method in METHODS.items() if method.kind == "direct" and not is_users(name)}
    assert direct == {"greedy", "dp", "single", *baselines.QUICK, *baselines.SLOW}


def test_a_mapping_of_dp_keeps_the_streams_that_dp_gives_it():
    assert solved("a", devices="1-2", order="fixed").makespan_ns == 22_013


@pytest.mark.parametrize("devices", ["1-2", "1-3", "3"])
def test_a_third_device_does_not_lose_the_plan_for_two(devices):
    assert solved("b", devices=devices, objective="throughput").period_ns == 10_400


@pytest.mark.parametrize("work_limit", [100, 400])
def test_more_work_under_strict_capacity_is_not_trapped_at_a_narrow_cap(work_limit):
    chip = streamplan.load_hardware("ascend-910b")
    plain = replace(chip, roofline=replace(chip.roofline, families={}))
    graph = streamplan.load_graph("zoo:random-wide", hardware=plain, dims={"ops": 80, "width": 12})
    assert streamplan.solve(graph, capacity="strict", workers=1, work_limit=work_limit).result.makespan_ns < 133_071


def test_on_a_large_graph_auto_runs_all_of_greedy_and_searches_on_from_its_best(monkeypatch):
    monkeypatch.setattr(large_graphs, "has_few_checks", lambda _, __, method: method in ("auto", "greedy"))
    jobs, job = [], StreamSearch.job
    monkeypatch.setattr(StreamSearch, "job", lambda self, *given: jobs.append(given) or job(self, *given))
    case = random_case(3, 60)
    streamplan.solve(*case, method="greedy", workers=1, work_limit=50)
    alone, jobs[:] = jobs.copy(), []
    streamplan.solve(*case, workers=1, work_limit=50)
    assert len(alone) > 1 and jobs[: len(alone)] == alone
    assert jobs[-1][0] == "search-large" and jobs[-1][2] is not None


@pytest.mark.parametrize("max_events", [None, 60, 5])
def test_on_a_very_large_graph_greedy_makes_one_valid_plan_and_auto_improves_it(monkeypatch, max_events):
    monkeypatch.setattr(large_graphs, "VERY_LARGE_OPS", 50)
    monkeypatch.setattr(large_graphs, "has_few_checks", lambda _, __, method: method in ("auto", "greedy"))
    jobs, job = [], StreamSearch.job
    monkeypatch.setattr(StreamSearch, "job", lambda self, *given: jobs.append(given[0]) or job(self, *given))
    graph = streamplan.load_graph("zoo:random-wide", dims={"ops": 120})
    hardware = replace(graph.hardware, max_events=max_events)
    greedy = streamplan.solve(graph, hardware, method="greedy", workers=1, work_limit=50)
    assert jobs == ["greedy-large"] and streamplan.check(graph, greedy).valid
    auto = streamplan.solve(graph, hardware, workers=1, work_limit=50).result
    assert set(jobs) == {"greedy-large", "search-large"} and auto.makespan_ns <= greedy.result.makespan_ns
    assert max_events == 5 or auto.makespan_ns < greedy.result.makespan_ns < auto.single_stream_ns


def test_on_a_very_large_graph_greedy_drops_the_streams_that_cost_more_than_they_gain(monkeypatch):
    """Sixty ops of 1 us take 30 + 8 us on two streams, 20 + 16 on three and 15 + 24 on four."""
    monkeypatch.setattr(large_graphs, "VERY_LARGE_OPS", 50)
    graph = streamplan.Graph([streamplan.Op(str(at), 1000) for at in range(60)])
    hardware = streamplan.Hardware(stream_overhead_ns=8000)
    result = streamplan.solve(graph, hardware, method="greedy", work_limit=50).result
    assert (result.streams, result.makespan_ns) == (3, 36_000)


def test_the_cards_of_a_large_model_get_their_streams_however_little_work_there_is(cli):
    cli("hardware", "ascend-910b-x8", "--memory", "8GiB", "-o", "cards.json")
    options = "--hardware", "cards.json", "--devices", "2,7", "--streams", "8", "--workers", 1, "--work-limit", 5
    cli("solve", "zoo:llama-7b", *options, "-o", "plan.json")
    result = streamplan.load_plan("plan.json").result
    assert (result.devices, result.makespan_ns) == (2, 36_353_581)


COUNT_CHARGED_LOADS = """
import warnings
from numba.core import event
from random_requests import random_request, value_ns
from streamplan.heuristics import budget
from streamplan.heuristics.streams import warm_up
from streamplan.heuristics.mapping import warm_up

class Listener(event.Listener):
    def on_start(self, _):
        pauses.append(budget.Budget().is_paused)
    def on_end(self, _):
        pass

pauses = []
warnings.simplefilter("ignore")
event.register("numba:compiler_lock", Listener())
for seed in range(24):
    graph, hardware, options = random_request(seed, sizes=(8, 50))
    value_ns(graph, hardware, options | {"workers": 2})
print(pauses.count(True), pauses.count(False))
"""


def test_a_solve_loads_only_the_kernels_that_it_calls():
    code = """
import streamplan
from streamplan.heuristics.kernels import annealer, decoder, sharing_annealer
for method in ("heft", "greedy", "search"):
    streamplan.solve("zoo:dlrm", method=method, work_limit=20)
    print(*(len(one.signatures) for one in (decoder.decode, annealer.anneal, sharing_annealer.anneal_sharing)), sep="")
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["000", "100", "110"]


def test_every_kernel_is_compiled_or_loaded_while_the_clock_stands_still():
    """numba takes its compiler's lock for either. The process is a new one, so that it has no kernel yet."""
    command = [sys.executable, "-c", COUNT_CHARGED_LOADS]
    paused, charged = map(int, subprocess.check_output(command, cwd=TESTS / "support").split())
    assert paused > 10 and charged == 0
