"""Inputs past the limits, given to a real process that has 2 GB of address space."""

import contextlib
import gzip
import json
import os
import random
import subprocess
import sys
import threading

import pytest

import streamplan
from streamplan.formats import json_stream
from streamplan.formats.content import read_bytes
from streamplan.formats.json_stream import json_items
from streamplan.formats.json_text import parse_json
from streamplan.formats.text_stream import open_text
from streamplan.loading import plans
from streamplan.models import limits
from streamplan.models.errors import InputError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and sparse files")
GRAPH = b'{"ops": [{"name": "a", "duration_us": 1}]}'
CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2)
from streamplan.cli import main
main(sys.argv[1:])
"""
SQUEEZED = """
import os, resource, sys, streamplan
streamplan.load_graph("small.json")
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
for room in [*range(2, 30, 3), 200]:
    if not os.fork():
        resource.setrlimit(resource.RLIMIT_AS, (used + room * 2**20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        try:
            print(streamplan.load_graph("large.json").op_count, flush=True)
        except streamplan.InputError as error:
            print(error, flush=True)
        os._exit(0)
    if os.wait()[1]:
        sys.exit(1)
"""


def run(program, folder, *words):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # each thread maps a buffer
    command = [sys.executable, "-c", program, *words]
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=False, timeout=300
    )


def packed(start, repeated, times, end=b""):
    """Gzip of many equal members, which takes no time to make."""
    return gzip.compress(start) + gzip.compress(repeated) * times + gzip.compress(end)


def sparse(size):
    def make(path):
        path.write_bytes(b'{"ops": [')
        os.truncate(path, size)

    return make


def holding(make):
    return lambda path: path.write_bytes(make())


@pytest.mark.parametrize(
    ("make", "words", "message"),
    [
        (sparse(2**36 + 2**30), "convert f -o out", "f: it has 65 GiB, and the limit is 64 GiB"),
        (sparse(2**36 + 2**30), "inspect f", "f: it has 65 GiB"),
        (sparse(2**32), "solve f", "f: it does not fit in the memory at hand"),
        (holding(lambda: gzip.compress(packed(b"{", b" " * 2**22, 2500))), "solve f", "400 times its size"),
        (holding(lambda: packed(b"Name,Duration(us)\n", b"a" * 2**22, 2500)), "inspect f", "longer than 64 MiB"),
        (None, "solve /dev/zero", "zero bytes"),
        (holding(lambda: b'{"ops": [], "meta": ' + b"[" * 10**6), "solve f", "within 200 levels"),
        (holding(lambda: GRAPH.replace(b"1", b"9" * 10**6)), "solve f", "thousands of digits"),
        (holding(lambda: GRAPH), "solve f --streams 1-4096 --devices 1-256", "1,048,576 rows"),
        (None, "solve zoo:random --dim ops=1000000000000", "at most 1000000"),
    ],
    ids=["huge", "huge profile", "no room", "bomb", "long line", "device", "deep", "digits", "sweep", "zoo"],
)
def test_the_refusal_is_one_line_under_a_memory_cap(tmp_path, make, words, message):
    if make:
        make(tmp_path / "f")
    ran = run(CAPPED, tmp_path, *words.split())
    (tmp_path / "f").unlink(missing_ok=True)
    assert (ran.returncode, ran.stdout) == (2, "")
    assert message in ran.stderr.splitlines()[-1]
    assert "Traceback" not in ran.stderr


def test_wherever_the_memory_ends_a_graph_is_read_or_refused(tmp_path):
    ops = [{"name": f"o{at}", "duration_us": 1, "demand": {"aic": 1}} for at in range(10_000)]
    (tmp_path / "small.json").write_bytes(GRAPH)
    (tmp_path / "large.json").write_text(json.dumps({"ops": ops}))
    ran = run(SQUEEZED, tmp_path)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert {line.partition(";")[0] for line in ran.stdout.splitlines()} == {
        "10000",
        "large.json: it does not fit in the memory at hand",
    }


@contextlib.contextmanager
def pipe_of(pieces):
    def write():
        with contextlib.suppress(BrokenPipeError), os.fdopen(writing, "wb") as file:
            file.writelines(pieces)

    reading, writing = os.pipe()
    (writer := threading.Thread(target=write)).start()
    try:
        yield f"/dev/fd/{reading}"
    finally:
        os.close(reading)
        writer.join()


def test_a_pipe_is_read_whole_and_an_endless_one_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 2**22)
    data = random.Random(0).randbytes(2**21)
    for sent in (data, gzip.compress(data, 1)):
        with pipe_of([sent]) as path:
            assert read_bytes(path) == data
    with pipe_of(iter(lambda: b"y\n" * 4096, None)) as path, pytest.raises(InputError, match="more than 4 MiB"):
        read_bytes(path)


def test_a_profile_cannot_be_a_pipe():
    with pipe_of([b"Name,Duration(us)\na,1\n"]) as path, pytest.raises(InputError, match="save it as a file"):
        streamplan.inspect(path)


def test_zero_weights_may_pack_better_than_text(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ANY_RATIO_BYTES", 2**20)
    (tmp_path / "model").write_bytes(gzip.compress(b"\x08" + bytes(2**22)))
    (tmp_path / "text").write_bytes(gzip.compress(b"{" + b" " * 2**22))
    assert len(read_bytes(tmp_path / "model")) == 2**22 + 1
    with pytest.raises(InputError, match="400 times its size"):
        read_bytes(tmp_path / "text")


def test_a_profile_is_gone_through_only_when_its_text_is_wanted(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_STREAMED_BYTES", 2**21)
    (tmp_path / "f").write_bytes(gzip.compress(packed(b"head\n", b"row\n" * 2**18, 3)))
    with open_text(tmp_path / "f") as stream:
        assert stream.head.startswith("head\nrow\n")
        with pytest.raises(InputError, match="more than 2 MiB"):
            stream.text.read(1)


def test_gbk_that_starts_after_the_head_is_read_as_gbk(tmp_path):
    (tmp_path / "f").write_bytes(b"row\n" * 2**19 + "\u7b97\u5b50\n".encode("gbk"))
    with open_text(tmp_path / "f") as stream, pytest.warns(streamplan.StreamplanWarning, match="GB18030"):
        assert stream.text.read().endswith("row\n\u7b97\u5b50\n")


def test_a_trace_on_one_line_is_limited_by_its_events(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RECORD_CHARS", 1000)
    monkeypatch.setattr(json_stream, "CHUNK", 100)
    (tmp_path / "f").write_text(json.dumps([{"name": "short"}] * 500 + [{"name": "long" * 1000}]))
    items = []
    with pytest.raises(InputError, match=r"an event .* longer than 1000 B"), open_text(tmp_path / "f") as stream:
        items += json_items(stream, "traceEvents", "f", lambda: None)
    assert len(items) == 500


@pytest.mark.parametrize(("limit", "things"), [("MAX_OPS", "ops"), ("MAX_EDGES", "edges")])
def test_ops_and_edges_are_counted_before_they_are_checked(tmp_path, monkeypatch, limit, things):
    monkeypatch.setattr(limits, limit, 5)
    (tmp_path / "f").write_text(json.dumps({"ops": [], things: [{}] * 6}))
    with pytest.raises(InputError, match=f"f: there are more than 5 {things}"):
        streamplan.load_graph(tmp_path / "f")


def test_json_past_its_limit_is_not_parsed(monkeypatch):
    monkeypatch.setattr(limits, "MAX_JSON_BYTES", len(GRAPH))
    assert parse_json(GRAPH, "f")
    with pytest.raises(InputError, match="more than 42 B of JSON"):
        parse_json(GRAPH + b" ", "f")


def test_a_file_that_can_hold_no_plan_is_not_read_again_for_one(tmp_path, monkeypatch):
    (tmp_path / "f").write_bytes(b"\x08\x09 stream_id")
    monkeypatch.setattr(plans, "read_bytes", pytest.fail)
    assert plans.compilers_plan(tmp_path / "f") is None


def test_one_cell_of_a_table_may_list_30000_predecessors(tmp_path):
    names = [f"op{at}" for at in range(30_000)]
    rows = [f"{name},1,\n" for name in names]
    (tmp_path / "f").write_text(f"name,duration_us,predecessors\n{''.join(rows)}join,1,{';'.join(names)}\n")
    assert len(streamplan.load_graph(tmp_path / "f").edges) == 30_000
