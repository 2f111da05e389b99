"""A failed or interrupted write loses nothing."""

import gzip
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from streamplan.formats.content import read_bytes
from streamplan.models.errors import InputError
from streamplan.system.outputs import Outputs, write_file


def write_together(files):
    outputs = Outputs()
    outputs.name(*files)
    outputs.write(files)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_files_are_written_as_each_would_be_alone(tmp_path):
    (kept := tmp_path / "a").write_text("old")
    kept.chmod(0o600)
    write_together({kept: b"1", tmp_path / "b.gz": b"2"})
    assert contents(tmp_path).keys() == {"a", "b.gz"}
    assert (kept.read_bytes(), kept.stat().st_mode & 0o777) == (b"1", 0o600)
    assert gzip.decompress((tmp_path / "b.gz").read_bytes()) == b"2"


def test_a_failed_rename_undoes_those_before_it(tmp_path, monkeypatch):
    def replace(source, target, real=Path.replace):
        if target.name == "c":
            raise PermissionError(1, "Operation not permitted")
        return real(source, target)

    (tmp_path / "a").write_text("old")
    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(InputError, match="c: cannot write it"):
        write_together({tmp_path / name: b"new" for name in "abc"})
    assert contents(tmp_path) == {"a": b"old"}


def test_ctrl_c_between_the_renames_waits_for_the_last(tmp_path, monkeypatch):
    def replace(source, target, real=Path.replace):
        if target.name == "b":
            signal.raise_signal(signal.SIGINT)
        return real(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            write_together({tmp_path / name: b"new" for name in "ab"})
    finally:
        signal.signal(signal.SIGINT, before)
    assert contents(tmp_path) == {"a": b"new", "b": b"new"}


@pytest.mark.parametrize("use", [read_bytes, lambda path: Outputs().name(path), lambda path: write_file(path, b"x")])
@pytest.mark.parametrize("name", [".", "missing/f", "nul\0", "x" * 300])
def test_an_unusable_path_is_bad_input(tmp_path, use, name):
    with pytest.raises(InputError):
        use(tmp_path / name)


def test_gzip_is_written_by_name_without_a_date_and_read_by_content(tmp_path):
    write_file(tmp_path / "f.gz", b"text")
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
        write_file(tmp_path / "f", b"new")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("f", b"old")]


def test_writing_keeps_links_and_permissions(tmp_path):
    (tmp_path / "plain").touch()
    write_file(tmp_path / "real", b"old")
    assert (tmp_path / "real").stat().st_mode == (tmp_path / "plain").stat().st_mode
    (tmp_path / "real").chmod(0o640)
    (tmp_path / "link").symlink_to("real")
    write_file(tmp_path / "link", b"new")
    assert ((tmp_path / "real").read_bytes(), (tmp_path / "real").stat().st_mode & 0o777) == (b"new", 0o640)


def test_checking_a_path_leaves_nothing_behind(tmp_path):
    Outputs().name(tmp_path / "f")
    assert not list(tmp_path.iterdir())


def test_a_pipe_is_written_in_place(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write_file(tmp_path / "pipe", b"text")
    assert os.read(reader, 9) == b"text"
    os.close(reader)


def test_standard_output_keeps_what_came_before(tmp_path):
    code = "from streamplan.system.outputs import write_file; print('a'); write_file('/dev/stdout', b'b')"
    with (tmp_path / "log").open("wb") as log:
        subprocess.run([sys.executable, "-c", code], stdout=log, check=True)
    assert (tmp_path / "log").read_bytes() == b"a\nb"
