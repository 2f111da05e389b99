"""Files as people save them are read."""

import gzip

import pytest

from streamplan.formats.content import read_bytes
from streamplan.formats.json_text import dump_json, parse_json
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
        (b'{"a": 1,\n}', "not JSON near .* line [12] column"),
        (b'{"a": 1 // one\n}', 'near "// one.* line 1 column 9'),
        (b"{'a': 1}", "double quotes"),
        (b"{} {}", "Extra data"),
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
