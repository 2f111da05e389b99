"""A table as people save it gives the clean file's result in every reader, or a message that names the cause."""

import csv
import gzip
import io
from pathlib import Path

import pytest

import streamplan
from streamplan import InputError, StreamplanWarning
from streamplan.formats.bandwidth_table import read_bandwidths
from streamplan.formats.content import read_bytes
from streamplan.formats.durations_table import read_durations

CASES = Path(__file__).parents[2] / "cases"
pytestmark = pytest.mark.filterwarnings("ignore::streamplan.StreamplanWarning")


def ops(path):
    graph = streamplan.load_graph(path)
    return {op.name: op.duration_ns for op in graph.ops}, {(edge.source, edge.target) for edge in graph.edges}


def profile(path):
    found = streamplan.inspect(path, "ascend-910b")
    return found.tasks, found.total_us


def durations(path, names=("x", "sum", "c")):
    return read_durations(read_bytes(path), str(path), names)


def links(path):
    return {ends: pair.bandwidth_gb_s for ends, pair in read_bandwidths(read_bytes(path), str(path)).items()}


TIMES = {"x": 1_200_500, "sum": 4250, "c": 30_000}
LINKS = {(0, 1): 1200.5, (1, 0): 1200.5, (0, 2): 4.25, (2, 0): 4.25, (1, 2): 30, (2, 1): 30}
# Each has the reader, a clean table, its row of totals, and the right result.
TABLES = {
    "ops": (
        ops,
        "name,duration (us),predecessors\nx,1200.5,\nsum,4.25,x\nc,30,sum",
        "Total,1234.75,",
        (TIMES, {("x", "sum"), ("sum", "c")}),
    ),
    "profile": (
        profile,
        "Name,Type,Start Time(us),Duration(us)\nx,Add,0,1200.5\nsum,Sum,1300,4.25\nc,Mul,1400,30",
        "Total,,2700,1234.75",
        (3, 1234.75),
    ),
    "bare profile": (profile, "Name,Duration(us)\nx,1200.5\nsum,4.25\nc,30", "Total,1234.75", (3, 1234.75)),
    "durations": (durations, "name,duration (us)\nx,1200.5\nsum,4.25\nc,30", "Total,1234.75", TIMES),
    "long links": (links, "from,to,bandwidth (GB/s)\n0,1,1200.5\n0,2,4.25\n1,2,30", "Total,,1234.75", LINKS),
    "square links": (
        links,
        "GB/s,NPU0,NPU1,NPU2\nNPU0,,1200.5,4.25\nNPU1,1200.5,,30\nNPU2,4.25,30,",
        "Total,1204.75,1230.5,34.25",
        LINKS,
    ),
}


def saved(rows, delimiter=",", encoding="utf-8", end="\n", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=end, **options).writerows(rows)
    return text.getvalue().encode(encoding)


def replaced(rows, *pairs):
    for old, new in pairs:
        rows = [[cell.replace(old, new) for cell in row] for row in rows]
    return rows


def commas(rows):
    return replaced(rows, (".", ","))


def padded(rows, *cells):
    return [*cells, *[""] * (len(rows[0]) - len(cells))]


SAVED = {
    "clean": lambda rows, _: saved(rows),
    **{f"separator {mark!r}": lambda rows, _, mark=mark: saved(rows, mark) for mark in ";\t|\uff0c"},
    **{f"decimal commas {mark!r}": lambda rows, _, mark=mark: saved(commas(rows), mark) for mark in ";\t,"},
    "thousands": lambda rows, _: saved(replaced(rows, ("1200", "1,200"))),
    "thousands with points": lambda rows, _: saved(replaced(commas(rows), ("1200", "1.200")), ";"),
    "thousands with spaces": lambda rows, _: saved(replaced(commas(rows), ("1200", "1\u00a0200")), ";"),
    "exponents": lambda rows, _: saved(replaced(rows, ("1200.5", "1.2005E+03"))),
    "declared separator": lambda rows, _: b"sep=;\r\n" + saved(rows, ";", end="\r\n"),
    "upper case": lambda rows, _: saved([[cell.upper().replace("GB/S", "GB/s") for cell in rows[0]], *rows[1:]]),
    "all quoted": lambda rows, _: saved(rows, quoting=csv.QUOTE_ALL),
    "spaces round cells": lambda rows, _: saved([[f" {cell} " for cell in row] for row in rows]),
    "title": lambda rows, _: saved([["Run 7, on Monday; second try"], [], *rows]),
    "padded title": lambda rows, _: saved([padded(rows, "Measured 2026-01-05"), padded(rows), *rows], ";"),
    "comments": lambda rows, _: saved([["# by hand"], *rows[:2], ["# checked twice"], *rows[2:]]),
    "closing note": lambda rows, _: saved([*rows, [], ["Exported by the lab"]]),
    "padded closing note": lambda rows, _: saved([*rows, padded(rows, "Exported by the lab")]),
    "empty rows": lambda rows, _: saved([[], rows[0], padded(rows), *rows[1:3], [], *rows[3:], padded(rows), []]),
    "empty columns": lambda rows, _: saved([["", *row, "", ""] for row in rows]),
    "wrapped header": lambda rows, _: saved([*replaced(rows[:1], (" (", "\n("), ("n(", "n\n(")), *rows[1:]]),
    "markdown": lambda rows, _: saved([["", *row, ""] for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]]], "|"),
    "code fence": lambda rows, _: b"```csv\n" + saved(rows) + b"```\n",
    "totals": lambda rows, total: saved([*rows, total]),
    "totals first": lambda rows, total: saved([rows[0], total, *rows[1:]]),
    "totals, then a note": lambda rows, total: saved(commas([*rows, [], total, ["All in one run"]]), ";"),
    "grand total": lambda rows, total: saved([*rows, ["GRAND TOTAL:", *total[1:]]]),
    "Chinese total": lambda rows, total: saved([*rows, ["\u5408\u8ba1", *total[1:]]], encoding="gbk"),
    "formula": lambda rows, total: saved([*rows, *replaced([total], ("1234.75", "=SUM(B2:B4)"))]),
    **{f"line end {end!r}": lambda rows, _, end=end: saved(rows, end=end) for end in ("\r\n", "\r", "\r\r\n")},
    "no last line end": lambda rows, _: saved(rows).rstrip(),
    "end of file mark": lambda rows, _: saved(rows) + b"\x1a",
    **{
        encoding: lambda rows, _, encoding=encoding: saved([["Größe"], *replaced(rows, ("us", "µs"))], "\t", encoding)
        for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
    },
    "only the unit in cp1252": lambda rows, _: saved(replaced(rows, ("us", "µs")), encoding="cp1252"),
    "gb18030": lambda rows, _: saved([["测试结果"], *replaced(rows, ("us", "μs"))], encoding="gb18030"),
    "gzip": lambda rows, _: gzip.compress(saved(rows)),
}
REFUSED = {
    "may have a decimal mark or a thousands separator": lambda rows: saved(
        replaced(rows, ("1200.5", "1,200"), ("4.25", "4")), ";"
    ),
    "is not a number": lambda rows: saved(replaced(rows, ("4.25", "4..2x"))),
    "a quote is never closed|cells and the header": lambda rows: saved(rows).replace(b",30", b',"30', 1),
    "workbook": lambda rows: b"PK\x03\x04[Content_Types]" + saved(rows),
}


def rows_of(text):
    return [line.split(",") for line in text.splitlines()]


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("kind", TABLES)
def test_a_saved_table_gives_the_clean_result(tmp_path, kind, form):
    read, text, total, right = TABLES[kind]
    (tmp_path / "t").write_bytes(SAVED[form](rows_of(text), total.split(",")))
    assert read(tmp_path / "t") == right


@pytest.mark.parametrize("cause", REFUSED)
@pytest.mark.parametrize("kind", TABLES)
def test_an_unclear_table_is_refused_with_its_cause(tmp_path, kind, cause):
    read, text, _, _ = TABLES[kind]
    (tmp_path / "t").write_bytes(REFUSED[cause](rows_of(text)))
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "t")


@pytest.fixture
def written(tmp_path):
    def write(text):
        (tmp_path / "t").write_text(text)
        return tmp_path / "t"

    return write


def test_a_group_called_x_stays_on_one_device():
    graph = streamplan.load_graph(CASES / "tables/groupx.csv")
    assert [op.group for op in graph.ops] == ["x", "x"]
    plan = streamplan.solve(graph, devices=2, method="greedy")
    assert len({stream.device for stream in plan.streams if stream.ops}) == 1


@pytest.mark.parametrize("name", ["x", "X", "none", "null", "na", "nan"])
def test_a_real_name_is_never_a_blank(written, name):
    text = f"name,duration_us,predecessors,type,stream,group\n{name},1,,{name},{name},{name}\nb,1,{name},-,N/A,\n"
    graph = streamplan.load_graph(written(text))
    assert [(op.type, op.stream, op.group) for op in graph.ops] == [(name,) * 3, (None,) * 3]
    assert len(graph.edges) == 1


def test_a_predecessor_x_that_is_no_op_is_refused(written):
    with pytest.raises(InputError, match='predecessor "x" is no op'):
        ops(written("name,duration_us,predecessors\na,1,x\n"))


@pytest.mark.parametrize("name", ["total", "Sum", "Total loss"])
@pytest.mark.parametrize(
    "rows",
    ["a,1,,\nb,2,,\n@,7,,", "a,1,,\nb,2,,\n@,3,a,", "a,1,@,\nb,2,,\n@,3,,", "a,1,,\nb,2,,\n@,3,,Add", "@,3,,"],
    ids=["not the sum", "has a predecessor", "has a successor", "has a type", "alone"],
)
def test_an_op_called_total_is_never_dropped(written, name, rows):
    assert name in ops(written(f"name,duration_us,predecessors,type\n{rows}\n".replace("@", name)))[0]


@pytest.mark.parametrize(
    "text",
    [
        "Name,Duration(us)\na,1\nb,2\nSum,4\n",
        "Name,Type,Duration(us)\na,Add,1\nb,Add,2.5\nSum,ReduceSum,3.5\n",
        "Name,Start Time(us),Duration(us)\nSum,0,3\na,4,1\nb,5,3\n",
    ],
)
def test_a_task_called_sum_is_never_dropped(written, text):
    assert profile(written(text)) == (3, 7)


def test_subtotals_and_a_total_with_no_name_are_left_out_and_said(written):
    text = "name,duration_us,predecessors,aic\na,1,,2\nb,2,a,2\nSubtotal,3,,4\nc,5,,1\nd,4,,1\nSubtotal,9,,2\n,12,,6\n"
    with pytest.warns(StreamplanWarning, match="line 4 is a total or a note, and is left out, as are 2 more"):
        assert list(ops(written(text))[0]) == list("abcd")


def test_a_graph_may_have_an_op_called_total_and_its_durations_a_total(written):
    text = "name,duration_us\na,2\nTotal,2\nTotal,4\n"
    assert durations(written(text), {"a", "Total"}) == {"a": 2000, "Total": 2000}


def test_a_total_that_is_not_the_sum_is_said(written):
    with pytest.warns(StreamplanWarning, match='line 3: "Total" is not the sum'):
        ops(written("name,duration_us,predecessors\na,1,\nTotal,7,\n"))


def test_a_list_of_numbered_ops_is_no_decimal_comma(written):
    text = 'name,duration_us,predecessors\n1,1.250,\n2,2.500,\n3,1.125,"1,2"\n'
    assert ops(written(text))[0] == {"1": 1250, "2": 2500, "3": 1125}


def test_an_open_quote_in_the_last_column_does_not_swallow_the_rows_below(written):
    with pytest.raises(InputError, match="line 2: a quote is never closed"):
        ops(written('name,duration_us,predecessors,group\na,1,,"g\nb,1,,g\n'))


@pytest.mark.parametrize(
    ("read", "text", "right"),
    [
        (ops, "name,duration,predecessors\n,[ms],-\na,2,\n", ({"a": 2_000_000}, set())),
        (profile, "Name,Start Time,Duration\n,-,ms\na,0,2\n", (1, 2000)),
        (profile, "Name,Start Time(us),Duration(us)\n,-,-\na,0,2\n", (1, 2)),
        (durations, "name,duration\n,ms\nx,2\n", {"x": 2_000_000}),
        (links, "from,to,bandwidth\n-,-,Gb/s\n0,1,8\n", {(0, 1): 1, (1, 0): 1}),
    ],
)
def test_a_row_of_units_belongs_to_the_header(written, read, text, right):
    assert read(written(text)) == right


def test_spaces_between_thousands_show_that_a_comma_is_the_decimal_mark(written):
    assert durations(written("name;duration_us\nx;1 200,125\n")) == {"x": 1_200_125}


def test_a_total_may_have_a_unit_beside_it(written):
    assert list(ops(written("name,duration,unit,predecessors\na,1,ms,\nb,2,ms,a\nTotal,3,ms,\n"))[0]) == ["a", "b"]


def test_a_name_alone_under_the_header_is_no_unit(written):
    with pytest.raises(InputError, match='line 2: "" is not a number'):
        durations(written("name,duration_us\ns\n"), {"s"})


def test_a_cell_never_takes_the_decimal_mark_of_another_column_with_the_same_text(tmp_path):
    table = "name;weight_bytes;duration_us;predecessors\na;2.000.000;0.5;\nb;{};1.250;a\n"
    (tmp_path / "t.csv").write_text(table.format("1.251"))
    op = streamplan.load_graph(tmp_path / "t.csv").ops[1]
    assert (op.weight_bytes, op.duration_ns) == (1251, 1250)
    (tmp_path / "t.csv").write_text(table.format("1.250"))
    with pytest.raises(InputError, match=r"line 3: .* may have a decimal mark or a thousands separator"):
        streamplan.load_graph(tmp_path / "t.csv")
