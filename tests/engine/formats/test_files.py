"""Files as people save them are read, and a failed write loses nothing."""

import gzip
import os
import subprocess
import sys

import pytest

from streamplan.formats.files import dump_json, parse_json, read_bytes, require_writable, write_atomic
from streamplan.models import limits
from streamplan.models.errors import InputError


@pytest.mark.filterwarnings("ignore:.*is not UTF-8")
def test_a_file_cut_at_any_byte_is_called_truncated():
    data = '{"ops": [{"name": "卷\\u79ef", "x": -1.5e-3, "y": true, "z": null}], "w": false}'.encode()
    for end in range(1, len(data)):
        with pytest.raises(InputError, match=r"^f: the file is truncated"):
            parse_json(data[:end], "f")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{"name": "a", "x": 1, "x": 2}', 'named "a" has the field "x" twice'),
        (b"[" * 100_000, "nested too deeply"),
        (b"1" * 5000, "thousands of digits"),
        (b'{"a": 1,\n}', "trailing comma before line 2, column 1"),
        (b'{"a": 1 // one\n}', "comment at line 1, column 9"),
        (b"{'a': 1}", "double quotes"),
        (b"{} {}", "one document"),
        (b"<html>", "not JSON"),
        (b" \n", "empty"),
        (b'{"a": "\x81\x00\xff"}', "UTF-8"),
    ],
)
def test_broken_json_names_its_cause(data, message):
    with pytest.raises(InputError, match=message):
        parse_json(data, "f")


def test_dump_puts_one_op_on_a_line_and_keeps_any_text():
    document = {"ops": [{"name": "卷积"}, {"name": "\\\ud800\n"}], "meta": {"ops": [1, 2]}}
    data = dump_json(document)
    assert '\n  {"name": "卷积"},\n' in data.decode()
    assert parse_json(data, "f") == document


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (gzip.compress(b"some text")[:-9], "truncated"),
        (b"\x1f\x8b" + b"x" * 20, "damaged"),
        (gzip.compress(b" " * 2000), "more than 1000 B"),
    ],
    ids=["empty", "truncated", "damaged", "huge"],
)
def test_unusable_content_is_named(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 1000)
    (tmp_path / "f").write_bytes(content)
    with pytest.raises(InputError, match=rf"f: .*{message}"):
        read_bytes(tmp_path / "f")


@pytest.mark.parametrize("use", [read_bytes, require_writable, lambda path: write_atomic(path, b"x")])
@pytest.mark.parametrize("name", [".", "missing/f", "nul\0", "x" * 300])
def test_an_unusable_path_is_bad_input(tmp_path, use, name):
    with pytest.raises(InputError):
        use(tmp_path / name)


def test_gzip_is_written_by_name_without_a_date_and_read_by_content(tmp_path):
    write_atomic(tmp_path / "f.gz", b"text")
    assert (tmp_path / "f.gz").read_bytes()[:8] == b"\x1f\x8b\x08" + bytes(5)
    assert read_bytes((tmp_path / "f.gz").rename(tmp_path / "f.json")) == b"text"


@pytest.mark.parametrize(
    ("failure", "seen"), [(OSError(28, "No space"), InputError), (KeyboardInterrupt, KeyboardInterrupt)]
)
def test_the_old_file_survives_a_failed_write(tmp_path, monkeypatch, failure, seen):
    def fail(_):
        raise failure

    (tmp_path / "f").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(seen):
        write_atomic(tmp_path / "f", b"new")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("f", b"old")]


def test_writing_keeps_links_and_permissions(tmp_path):
    (tmp_path / "plain").touch()
    write_atomic(tmp_path / "real", b"old")
    assert (tmp_path / "real").stat().st_mode == (tmp_path / "plain").stat().st_mode
    (tmp_path / "real").chmod(0o640)
    (tmp_path / "link").symlink_to("real")
    write_atomic(tmp_path / "link", b"new")
    assert ((tmp_path / "real").read_bytes(), (tmp_path / "real").stat().st_mode & 0o777) == (b"new", 0o640)


def test_checking_a_path_leaves_nothing_behind(tmp_path):
    require_writable(tmp_path / "f")
    assert not list(tmp_path.iterdir())


def test_a_pipe_is_written_in_place(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write_atomic(tmp_path / "pipe", b"text")
    assert os.read(reader, 9) == b"text"
    os.close(reader)


def test_standard_output_keeps_what_came_before(tmp_path):
    code = "from streamplan.formats.files import write_atomic; print('a'); write_atomic('/dev/stdout', b'b')"
    with (tmp_path / "log").open("wb") as log:
        subprocess.run([sys.executable, "-c", code], stdout=log, check=True)
    assert (tmp_path / "log").read_bytes() == b"a\nb"
