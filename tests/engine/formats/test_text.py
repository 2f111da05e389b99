"""Bytes become the text that was saved, a guess is named, and a binary file is called what it is."""

import bz2
import lzma
import pickle
import random
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamplan
from streamplan import InputError, StreamplanWarning
from streamplan.formats.text import decode_text
from streamplan.formats.text_stream import open_text

CASES = Path(__file__).parents[2] / "cases"
WESTERN = ["Größe", "Duration(µs)", "entrée", "Übung", "señal", "Höhe_1", "a\u2013b", "für", "informações", "Küche €"]
CHINESE = [
    "卷积层",
    "激活_1",
    "归一化 norm",
    "conv_卷积",
    "合计",
    "层1",
    "瓶颈块",
    "耗时(μs)",
    "Duration(μs)",
    "卷積層",
]
FILLER = "b,Add,AI_VECTOR_CORE,6,5,4\n"


def texts(word):
    """The word in a short file, once in a long one, and on every line."""
    return f'{{"name": "{word}"}}', f"{FILLER * 3000}a,{word},0\n{FILLER * 900}", f"a,{word},AI_CORE,0,5,4\n" * 300


def streamed(path):
    with open_text(path) as stream:
        return stream.text.read()


@pytest.mark.parametrize(
    ("word", "encoding", "name"),
    [*((word, "cp1252", "Windows-1252") for word in WESTERN), *((word, "gb18030", "GB18030") for word in CHINESE)],
)
def test_a_legacy_encoding_is_read_and_named(tmp_path, word, encoding, name):
    for text in texts(word):
        (tmp_path / "f").write_bytes(text.encode(encoding))
        with pytest.warns(StreamplanWarning, match=f"read as {name}") as caught:
            assert decode_text(text.encode(encoding), "f") == streamed(tmp_path / "f") == text
        assert len(caught) == 2


@pytest.mark.filterwarnings("error::streamplan.StreamplanWarning")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
def test_unicode_is_read_without_a_warning(encoding):
    for word in [*WESTERN, *CHINESE]:
        for text in texts(word):
            assert decode_text(text.encode(encoding), "f") == text


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.text(st.characters(min_codepoint=32, codec="utf-8"), max_size=8), st.sampled_from([1, 30_000]))
def test_utf8_is_never_taken_for_another_encoding(word, times):
    assert decode_text(f"[{word * times}]".encode(), "f") == f"[{word * times}]"


def test_damage_in_utf8_is_refused(tmp_path):
    (tmp_path / "f").write_bytes(data := f"été\n{FILLER * 50_000}".encode() + b"\xe9,\n")
    with pytest.raises(InputError, match="byte 1350006 is not UTF-8"):
        decode_text(data, "f")
    with pytest.raises(InputError, match="is not UTF-8"):
        streamed(tmp_path / "f")


def test_a_windows_profile_and_a_latin1_drawing_keep_their_names(cli):
    ran = cli("inspect", CASES / "tables/cp1252.csv")
    assert "Größe" in ran.stdout
    assert "read as Windows-1252" in ran.stderr
    with pytest.warns(StreamplanWarning) as caught:
        assert len(streamplan.load_graph(CASES / "dot-latin1/g.dot").ops) == 2
    assert any("Windows-1252" in str(warning.message) for warning in caught)


BINARY = {
    "ORT-format model; give the .onnx": (CASES / "ort-format/model.ort").read_bytes(),
    "compiled Ascend model": b"IMOD\0\x01" + bytes(300),
    "TensorFlow Lite": b"\x1c\0\0\0TFL3" + bytes(20),
    "file of weights": (40).to_bytes(8, "little") + b'{"w": {"dtype": "F32"}}',
    "pickle": pickle.dumps({"ops": []}),
    "SQLite": b"SQLite format 3\0" + bytes(99),
    "packed": lzma.compress(b"{}"),
    "unpack it": bz2.compress(b"{}"),
    "binary file": random.Random(0).randbytes(4000),
    "is a binary file": b"\x20\0\0\0ABCD" + random.Random(1).randbytes(400),
}


@pytest.mark.parametrize("kind", BINARY)
@pytest.mark.parametrize("command", ["convert f -o out.json", "inspect f", "hardware f", "hardware --matrix f"])
def test_a_binary_file_is_called_what_it_is(cli, command, kind):
    Path("f").write_bytes(BINARY[kind])
    ran = cli(*command.split())
    assert (ran.exit_code, len(ran.stderr.splitlines())) == (2, 1)
    assert kind in ran.stderr
