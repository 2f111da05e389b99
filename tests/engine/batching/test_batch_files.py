"""A batch replaces and removes only its own unchanged files, and knows them after a kill, a move or an upgrade."""

import itertools
import shutil
from pathlib import Path

import pytest
from batches import EXAMPLES
from snapshots import refused, snapshot

import streamplan as sp
from streamplan.batching.folder import BatchFolder
from streamplan.batching.messages import GRAPH, PLAN, JobOutcome
from streamplan.system.outputs import Outputs

CASES = Path(__file__).parents[2] / "cases" / "files"
"""`released-batch` is as release 0.1.0 wrote it, but that its report is cut short."""
BATCH = ("batch", "towers.json", "--method", "single", "--work-limit", 20, "-j", 1, "-o")


@pytest.fixture
def released(cli):
    shutil.copytree(CASES, ".", dirs_exist_ok=True)
    return Path("released-batch").rename("out")


def test_strangers_files_stop_a_batch_and_the_first_is_named(cli):
    shutil.copy(EXAMPLES / "towers.json", ".")
    theirs = ["plans/towers.graph.json", "reports/towers.html", "summary.csv"]
    for name in (*theirs, "index.html"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("mine")
    for name in theirs:
        assert refused(cli, *BATCH, ".").startswith(f"error: {name}: this file was edited, or is not from streamplan")
        Path(name).unlink()
    assert "index.html" in refused(cli, *BATCH, ".", "--report")
    assert cli(*BATCH, ".").exit_code == 0 and Path("index.html").read_text() == "mine"


def test_a_summary_never_replaces_an_input(cli):
    Path("b").mkdir()
    shutil.copy(EXAMPLES / "ops.csv", "b/summary.csv")
    Path("jobs.toml").write_text("models = ['b/summary.csv']")
    for source in ("b/summary.csv", "b", "jobs.toml"):
        assert "b/summary.csv: this is also an input" in refused(cli, "batch", source, "-o", "b", "--work-limit", 20)


def test_a_folder_of_the_last_release_resumes_with_its_reports(cli, released):
    before = snapshot(released)
    del before["index.html"]  # It gets today's style.
    for _ in range(2):
        done = cli(*BATCH, "out", "--report")
        assert done.exit_code == 0 and "1 kept from before" in done.stdout
    assert snapshot(released).items() >= before.items()
    assert "reports/towers.html" in refused(cli, *BATCH, "out", "--seed", 1)  # That release kept no hash of it.
    shutil.rmtree("out/reports")
    assert "1 run" in cli(*BATCH, "out", "--seed", 1, "--report").stdout


@pytest.mark.parametrize("is_resumed", [False, True])
@pytest.mark.parametrize("name", ["summary.csv", "summary.json", "index.html", "plans/towers.plan.json"])
def test_an_edited_file_stops_the_next_batch(cli, released, name, is_resumed):
    if is_resumed:
        assert cli(*BATCH, "out", "--report").exit_code == 0
    (released / name).write_bytes((released / name).read_bytes().replace(b"feasible", b"too slow"))
    assert "was edited" in refused(cli, *BATCH, "out", "--report")


def test_a_copy_made_of_hard_links_resumes_and_leaves_the_original(cli, released):
    shutil.rmtree("out/reports")
    assert cli(*BATCH, "out").exit_code == 0
    before = snapshot(released)
    shutil.copytree(released, "copy", copy_function=lambda old, new: Path(new).hardlink_to(old))
    assert "1 run" in cli(*BATCH, "copy", "--seed", 1).stdout
    assert snapshot(released) == before


def test_a_file_that_appears_during_the_batch_is_not_replaced(cli, released):
    def intrude(now):
        if not now.done:
            Path("new/plans/towers.plan.json").write_text("mine")

    (row,) = sp.batch("towers.json", "new", method="single", jobs=1, progress=intrude).rows
    assert "not from streamplan" in row.reason and Path("new/plans/towers.plan.json").read_text() == "mine"


def test_a_kill_at_any_step_leaves_a_folder_that_resumes(tmp_path, monkeypatch):
    """A copy that is taken before each step that changes the folder stands for a kill there."""

    def store(path, text, endings):
        folder = BatchFolder(path, Outputs())
        folder.claim_job("key" + text, "a", with_report=True)
        folder.claim_shared(with_report=True)
        with folder.locked():
            folder.keep("key" + text, "a", JobOutcome({"status": "feasible"}, dict.fromkeys(endings, text.encode())))
            (path / "reports").mkdir(exist_ok=True)
            folder.write(dict.fromkeys(["summary.csv", "index.html", "reports/a.html"], text.encode()))

    def copying(step):
        def call(*given, **options):
            if (tmp_path / "live").exists():
                copies.append(shutil.copytree(tmp_path / "live", tmp_path / str(next(numbers))))
            return step(*given, **options)

        return call

    copies, numbers = [], itertools.count()
    with monkeypatch.context() as patch:
        for name in ("replace", "unlink", "touch"):
            patch.setattr(Path, name, copying(getattr(Path, name)))
        store(tmp_path / "live", "1", [PLAN, GRAPH])
        store(tmp_path / "live", "2", [PLAN])
    assert len(copies) > 30
    for copy in copies:
        store(copy, "3", [PLAN])
        assert snapshot(copy / "plans") == {"a.plan.json": b"3"}
