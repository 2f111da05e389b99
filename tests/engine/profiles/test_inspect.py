import gzip
import json
import warnings
from pathlib import Path

import pytest
from ascend_files import EPOCH_US, rows_of, table, task, write_profile

import streamplan
from streamplan import InputError, StreamplanWarning

TASKS = [
    task("mm_1", 1200.125, "AI_CORE", 24),
    task("\u6fc0\u6d3b_1", 40.5, blocks=256, gap=1),
    task("hcom_allReduce_1", 100, "HCCL", 0, stream="N/A", gap=-40.5),
    task("norm_1", 59.375, blocks=12, gap=15),
]
ROWS = rows_of(TASKS)


def inspected(tmp_path, content):
    (path := tmp_path / "kernel_details.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return streamplan.inspect(path, "ascend-910b")


def test_every_figure_of_a_hand_worked_profile(tmp_path):
    found = inspected(tmp_path, table(ROWS))
    assert (found.tasks, found.total_us, found.steps, found.ranks) == (4, 1400, 1, 1)
    assert found.by_unit == {"AI_CORE": (1, 1_200_125), "COMMUNICATION": (1, 100_000), "AI_VECTOR_CORE": (2, 99_875)}
    assert found.by_stream == {"2": (3, 1_300_000), "none": (1, 100_000)}
    assert found.fullness == {"aic": 1, "aiv": pytest.approx((40.5 + 59.375 / 4) / 99.875)}
    activity = found.activity
    assert (activity.span_ns, activity.busy_ns, activity.overlap_ns) == (1_375_500, 1_359_500, 40_500)
    assert (activity.long_gaps, activity.longest_gap_ns, activity.host_bound) == (1, 15_000, False)
    assert (found.ceiling, found.ceiling_basis) == (pytest.approx(1375.5 / (1200.125 + 16)), "the aic cores")


def with_commas(rows, columns):
    return [[cell.replace(".", ",") if at in columns else cell for at, cell in enumerate(row)] for row in rows]


OP_SUMMARY = [
    "Infer ID",
    "Device_id",
    "Stream ID",
    "Op Name",
    "OP Type",
    "Task Type",
    "Task Start Time",
    "Task Duration(us)",
]
SAVED = {
    "bom": table(ROWS).encode("utf-8-sig"),
    "utf-16 tabs": table(ROWS, "\t").encode("utf-16"),
    "gzip": gzip.compress(table(ROWS).encode()),
    "crlf": table(ROWS).replace("\n", "\r\n"),
    "semicolons": table(ROWS, ";"),
    "decimal commas": table(with_commas(ROWS, (6, 7)), ";"),
    "starts left as text": table(with_commas(ROWS, (7,)), ";"),
    "thousands": table(ROWS).replace("1200.125", '"1,200.125"'),
    "case and order": table([[cell.lower() for cell in ROWS[0][::-1]], *(row[::-1] for row in ROWS[1:])]),
    "title and gaps": table([["Run 7"], [], *ROWS[:2], [], [""] * 12, ROWS[0], *ROWS[2:]]),
    "n/a": table([ROWS[0], *([*row[:9], "N/A", "N/A", "N/A"] for row in ROWS[1:])]),
    "op_summary": table([[*OP_SUMMARY, "Block Num", "Mix Block Num", *ROWS[0][10:]], *ROWS[1:]]),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_table_reads_the_same_after_a_spreadsheet_or_an_editor(tmp_path, content):
    with warnings.catch_warnings(action="error"):
        assert inspected(tmp_path, content) == inspected(tmp_path, table(ROWS))


def test_what_a_spreadsheet_lost_or_added_is_said(tmp_path):
    rounded = [ROWS[0], *([*row[:6], "1.73641E+15", *row[7:]] for row in ROWS[1:])]
    with pytest.warns(StreamplanWarning, match="start times were rounded"):
        found = inspected(tmp_path, table(rounded))
    assert (found.total_us, found.activity) == (1400, None)
    shifted = [*ROWS[:4], [*ROWS[4][:8], "0", "NO", ""]]
    with pytest.warns(StreamplanWarning, match="line 5 has fewer cells than the header"):
        assert inspected(tmp_path, table(shifted)).total_us == 1400
    with pytest.warns(StreamplanWarning, match="line 6 is a total"):
        assert (
            inspected(tmp_path, table([*ROWS, ["", "", "", "Total", "", "", "", "1400", "", "", "", ""]])).total_us
            == 1400
        )


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (table(ROWS)[:-40], "line 5: it has . cells"),
        (table(ROWS).replace("40.500", "slow"), 'line 3: "slow" in "Duration'),
        (table(ROWS).replace("40.500", "-40.5"), "not a number of 0 or more"),
        (table(ROWS).replace(",256,", ",lots,"), 'line 3: the block count "lots"'),
        ("Name;Duration(us)\na;1,250\n", "may have a decimal mark or a thousands separator"),
        (table(ROWS[:1]), "holds no task"),
        ("name,hardware\na,b\n", "it is not a profile"),
        ('[{"ph": "X", "ts": 1, "dur": 2', "truncated"),
    ],
    ids=range(8),
)
def test_what_cannot_be_read_is_named(tmp_path, content, named):
    with pytest.raises(InputError, match=named):
        inspected(tmp_path, content)


def test_a_host_bound_run_is_warned_of(cli):
    write_profile("op_summary_1.csv", [task(f"op_{at}", 5, gap=95) for at in range(5)])
    ran = cli("inspect", "op_summary_1.csv", "--json")
    assert "warning: the run is host-bound" in ran.stderr
    assert json.loads(ran.stdout).items() >= {"tasks": 5, "total_us": 25, "host_bound": True}.items()
    assert "no ceiling" in cli("inspect", "op_summary_1.csv").stdout
    assert "at most 1.052x" in cli("inspect", "op_summary_1.csv", "--hardware", "ascend-910b").stdout


def test_a_trace_counts_the_devices_events_and_leaves_waits_out_of_its_activity(tmp_path):
    def event(name, start, duration, pid=7, tid=2, kind="AI_CORE"):
        return {
            "ph": "X",
            "name": name,
            "pid": pid,
            "tid": tid,
            "ts": start,
            "dur": duration,
            "args": {"Task Type": kind},
        }

    events = [
        event("host call", EPOCH_US, 500, pid=1),
        event("mm", f"{EPOCH_US}.100", 10.0004),
        event("EVENT_WAIT", EPOCH_US, 12, tid=3, kind="EVENT_WAIT_SQE"),
        event("add", f"{EPOCH_US + 10}.200", 2.0004, tid=3),
        {"ph": "M", "name": "process_name", "pid": 7, "args": {"name": "Ascend Hardware"}},
    ]
    (tmp_path / "trace_view.json").write_text(json.dumps(events))
    found = streamplan.inspect(tmp_path)
    assert (found.tasks, found.total_us) == (3, 24.0008)
    assert (found.activity.span_ns, found.activity.busy_ns, found.activity.overlap_ns) == (12_100, 12_000, 0)


def test_a_folder_gives_each_ranks_latest_table_and_its_chip(tmp_path):
    for name in (
        "a/op_summary_20260101000000.csv",
        "a/op_summary_20260102000000.csv",
        "b/op_summary_20260101000000.csv",
    ):
        write_profile(tmp_path / name, TASKS)
    Path(tmp_path, "a/trace_view.json").write_text("[]")
    Path(tmp_path, "a/profiler_info_0.json").write_text('{"soc": "Ascend910B3"}')
    shares = []
    found = streamplan.inspect(tmp_path, progress=shares.append)
    assert (found.tasks, found.ranks, found.hardware) == (8, 2, "ascend-910b3")
    assert shares == sorted(shares) != []
