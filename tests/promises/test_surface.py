"""A program written against an earlier release keeps working."""

import runpy
from pathlib import Path

import streamplan

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "pin_promises.py"))
PINNED = set(SCRIPT["PINNED"].read_text(encoding="utf-8").splitlines())
SURFACE = SCRIPT["surface"](SCRIPT["Manual"]())


def test_every_pinned_signature_and_flag_still_holds():
    assert sorted(PINNED - SURFACE.keys()) == []


def test_all_that_the_manual_shows_is_pinned():
    shown = {fact for fact, is_shown in SURFACE.items() if is_shown}
    assert sorted(shown - PINNED) == [], "run scripts/pin_promises.py"


def test_only_what_a_page_shows_counts_as_shown(tmp_path):
    (tmp_path / "README.md").write_text("`check(graph, plan, hardware=)` gives `makespan_us`, and a reason. `--seed`")
    shown = {fact for fact, is_shown in SCRIPT["surface"](SCRIPT["Manual"](tmp_path)).items() if is_shown}
    assert {"check: takes plan at position 1", "check: takes hardware", "Verdict.makespan_ns: readable"} <= shown
    assert "streamplan solve: takes --seed with a value" in shown
    hidden = {"check: takes hardware at position 2", "check: takes capacity", "Verdict.reason: readable"}
    assert hidden <= SURFACE.keys() - shown


def test_options_that_default_to_none_come_to_the_same_values():
    request = streamplan.Request()
    assert (request.order, request.core_limits, request.capacity, request.time_limit_s) == ("free", True, "windows", 10)
    assert (request.streams, request.devices) == (tuple(range(1, 9)), (1,))
