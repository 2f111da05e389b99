"""`--for ge-option` gives the best of GE's own plans, and claims no more than is proved."""

import csv
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from hand_plans import graph, op
from named_methods import planned
from random_graphs import chain, fork_join, random_case

import streamplan
from streamplan import Graph, InputError, Interrupted, NoPlanError, Op, StreamplanWarning, load_hardware, solve
from streamplan.driver import ge_option

CHIP = load_hardware("ascend-910b2")
METHODS = {"LoadBalance": "ge-load-balance", "MainStream": "ge-main-stream", "WeightedLoadBalance": "ge-weighted"}
QUICK = {"target": "ge-option", "method": "greedy", "work_limit": 5, "workers": 1}
FLAGS = "--for", "ge-option", "--method", "greedy", "--work-limit", 5
UNEVEN = Graph([Op(name, us * 1000, {"aic": 1}) for name, us in zip("abcd", (300, 100, 100, 100), strict=True)])
MIXED = graph([Op("a", 90_000, {"aic": 24}), Op("b", 90_000, {"aiv": 48})])


@pytest.mark.parametrize("seed", range(8))
def test_the_plan_is_the_best_of_ges_and_the_one_that_its_value_names(seed):
    given, hardware = random_case(seed, 18, labels=0.1 * (seed % 2))
    plan = solve(given, hardware, **QUICK)
    result, labels = plan.result, len({one.stream for one in given.ops} - {None})
    assert streamplan.check(given, plan, hardware).makespan_ns == result.makespan_ns
    for method in METHODS.values():
        for cap in range(labels + 1, 10):
            assert result.makespan_ns <= planned(method, given, hardware, cap)[1].makespan_ns
    candidates = result.ge_choice.candidates
    assert (candidates[0].option, candidates[0].makespan_ns) == (result.ge_option, result.makespan_ns)
    assert candidates[-1].option == "default" and len(candidates) <= 6
    assert [one.makespan_ns for one in candidates] == sorted(one.makespan_ns for one in candidates)
    for one in candidates:
        assert re.fullmatch(rf"default|cv|({'|'.join(METHODS)}):[1-9][0-9]?", one.option)
        if ":" in one.option:
            strategy, count = one.option.split(":")
            assert planned(METHODS[strategy], given, hardware, int(count) + labels)[1].makespan_ns == one.makespan_ns
    assert result.lower_bound_ns <= result.ge_choice.pass_ns <= result.makespan_ns
    assert (result.status == "optimal") == (result.lower_bound_ns == result.makespan_ns)


@pytest.mark.parametrize(("given", "option"), [(chain(5), "default"), (MIXED, "cv"), (UNEVEN, "WeightedLoadBalance:2")])
def test_the_simplest_of_the_best_values_wins(given, option):
    assert solve(given, CHIP, **QUICK).result.ge_option == option


def test_the_best_value_is_not_called_optimal_where_a_pass_beats_it():
    """GE's weighted strategy deals 3, 3, 2, 2, 2 out as 7 and 5."""
    given = Graph([Op(name, us * 100_000, {"aic": 1}) for name, us in zip("abcde", (3, 3, 2, 2, 2), strict=True)])
    result = solve(given, CHIP, target="ge-option", streams=2, work_limit=50, workers=1).result
    assert (result.makespan_ns, result.ge_choice.pass_ns, result.status) == (701_000, 601_000, "feasible")


def test_every_n_up_to_64_is_tried_unless_streams_caps_it():
    wide = fork_join(12, 500_000, {"aic": 1})
    assert solve(wide, CHIP, **QUICK).result.streams == 12
    assert solve(wide, CHIP, streams=3, **QUICK).result.ge_option.endswith(":3")


def test_labelled_streams_come_on_top_of_n():
    labelled = replace(UNEVEN, ops=(*UNEVEN.ops, op("e", 300_000, stream="side")))
    result = solve(labelled, CHIP, **QUICK).result
    assert (result.ge_option, result.streams) == ("WeightedLoadBalance:2", 3)
    with pytest.raises(NoPlanError, match="each label takes one"):
        solve(labelled, CHIP, streams=1, **QUICK)


def test_no_value_is_offered_that_would_let_collectives_race():
    def share_a_stream(collective, edges):
        ops = [op(name, 90_000, 1) for name in "ab"] + [op(name, 1000, collective=collective) for name in "cd"]
        plan = solve(graph([*ops, op("e", 90_000, 1), op("f", 90_000, 1)], edges), CHIP, **QUICK)
        return any({"c", "d"} <= set(stream.ops) for stream in plan.streams)

    assert not share_a_stream(False, "ac bd ce df cd") and not share_a_stream(True, "ac bd ce df cd")
    assert share_a_stream(True, "ac bd ce df")


def test_a_spent_time_limit_gives_the_plans_so_far_and_says_so(monkeypatch):
    monkeypatch.setattr(ge_option, "OPTIONS_SHARE", -1)
    result = solve(UNEVEN, CHIP, **QUICK).result
    assert (result.ge_option, result.ge_choice.complete, result.ge_choice.plans) == ("default", False, 1)


def test_ctrl_c_gives_the_best_value_so_far():
    def stop(now):
        if now.method == "cv":
            raise KeyboardInterrupt

    with pytest.raises(Interrupted) as caught:
        solve(MIXED, CHIP, progress=stop, **QUICK)
    result = caught.value.plan.result
    assert (result.ge_option, result.interrupted, result.ge_choice.pass_ns) == ("cv", True, None)


@pytest.mark.parametrize("chip", ["ascend-310", "ascend-310b4"])
def test_an_unsupported_chip_is_warned_of(chip):
    with pytest.warns(StreamplanWarning, match="does not support"):
        result = solve(graph([op("a", 900_000), op("b", 900_000)]), chip, **QUICK).result
    assert result.ge_choice.chip_supported is False


@pytest.mark.parametrize("options", [{"robust": True}, {"objective": "throughput"}, {"order": "free"}, {"devices": 2}])
def test_what_ges_option_cannot_do_is_refused(options):
    with pytest.raises(InputError, match=r"--for ge-option .* cannot apply"):
        solve(UNEVEN, CHIP, **QUICK, **options)


def test_the_command_prints_the_flag_and_the_plan_file_keeps_the_choice(cli):
    streamplan.save(UNEVEN, "g.json")
    said = " ".join(cli("solve", "g.json", *FLAGS, "-o", "p.json").stdout.split())
    assert "`MINIDAG_PROFILING_PATH=OP_SUMMARY.csv atc --multi_stream_parallel_mode=WeightedLoadBalance:2`" in said
    assert all(words in said for words in ("MINIDAG_PROFILING_PATH", "CANN 9.2", "worth measuring", "stream pass"))
    printed = json.loads(cli("solve", "g.json", *FLAGS, "--json").stdout)
    assert printed["ge_option"] == "WeightedLoadBalance:2"
    assert printed["ge_choice"] == json.loads(Path("p.json").read_text())["result"]["ge_choice"]
    assert streamplan.load_plan("p.json").result.ge_choice == solve("g.json", **QUICK).result.ge_choice
    assert cli("report", "g.json", "p.json", "-o", "p.html").exit_code == 0
    assert "WeightedLoadBalance:2" in Path("p.html").read_text(encoding="utf-8")


def test_the_command_never_tells_atc_a_value_that_it_refuses(cli):
    streamplan.save(chain(3), "chain.json")
    said = " ".join(cli("solve", "chain.json", *FLAGS).stdout.split())
    assert "leave out --multi_stream_parallel_mode" in said and "=default" not in said
    streamplan.save(graph([op("a", 900_000), op("b", 900_000)]), "g.json")
    said = " ".join(cli("solve", "g.json", *FLAGS, "--hardware", "ascend-310b4").stdout.split())
    assert "does not support" in said and "compile with" not in said.lower() and "CANN" not in said


def test_a_batch_lists_each_models_value_and_resumes(cli):
    streamplan.save(UNEVEN, "g.json")
    streamplan.save(chain(3), "chain.json")
    for kept in 0, 2:
        said = cli("batch", "g.json", "chain.json", *FLAGS, "-o", "out", "--report")
        assert "WeightedLoadBalance:2" in said.stdout and f"{kept} kept" in said.stdout + said.stderr
    rows = csv.DictReader(Path("out/summary.csv").read_text(encoding="utf-8").splitlines())
    assert {row["name"]: row["ge_option"] for row in rows} == {"g": "WeightedLoadBalance:2", "chain": "default"}


def test_other_commands_take_the_plan_as_one_of_fixed_order(cli):
    streamplan.save(UNEVEN, "g.json")
    cli("solve", "g.json", *FLAGS, "-o", "p.json")
    compared = streamplan.compare("g.json", methods="greedy", plans={"mine": "p.json"}, work_limit=5)
    assert (compared["greedy"].plan.request.order, compared["mine"].streams) == ("fixed", 2)
    for words, advice in [
        ("compare g.json --for ge-option", "compare with --order fixed"),
        ("solve g.json --for ge-option --keep-streams p.json", "cannot apply"),
        ("export g.json p.json --to ge-option -o out", "needs no export"),
        ("tune g.json --for ge-option --measure true", "no export to measure"),
    ]:
        ran = cli(*words.split())
        assert ran.exit_code == 2 and advice in " ".join(ran.stderr.split())
