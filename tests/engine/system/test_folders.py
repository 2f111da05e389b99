import json
from pathlib import Path

import pytest

from streamplan.models.errors import InputError
from streamplan.system.folders import RECEIPT, OutputFolder
from streamplan.system.outputs import Outputs


def write_folder(folder, files, force=False):
    OutputFolder(folder, Outputs(), force=force).write(files)


def content(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != RECEIPT}


def test_a_second_write_removes_only_what_the_first_wrote_and_nobody_edited(tmp_path):
    write_folder(tmp_path, {"kept": b"1", "stale": b"1", "edited": b"1"})
    (tmp_path / "edited").write_bytes(b"mine")
    (tmp_path / "notes").write_bytes(b"mine")
    write_folder(tmp_path, {"kept": b"2"})
    assert content(tmp_path) == {"kept": b"2", "edited": b"mine", "notes": b"mine"}


def test_a_file_that_is_not_ours_is_replaced_only_by_force(tmp_path):
    (tmp_path / "CMakeLists.txt").write_bytes(b"mine")
    with pytest.raises(InputError, match="would be lost"):
        write_folder(tmp_path, {"a": b"1", "CMakeLists.txt": b"1"})
    assert content(tmp_path) == {"CMakeLists.txt": b"mine"}
    write_folder(tmp_path, {"CMakeLists.txt": b"1"}, force=True)
    assert content(tmp_path) == {"CMakeLists.txt": b"1"}


@pytest.mark.parametrize("failing", range(4))
def test_a_failure_at_any_rename_leaves_the_old_files(tmp_path, monkeypatch, failing):
    write_folder(tmp_path, old := {"a": b"1", "stale": b"1"})
    receipt, calls, rename = (tmp_path / RECEIPT).read_bytes(), iter(range(99)), Path.replace

    def flaky(self, target):
        if next(calls) == failing:
            raise OSError(28, "No space left on device")
        return rename(self, target)

    monkeypatch.setattr(Path, "replace", flaky)
    with pytest.raises(InputError, match="no space left"):
        write_folder(tmp_path, {"a": b"2", "new": b"2"})
    assert content(tmp_path) == old and (tmp_path / RECEIPT).read_bytes() == receipt


def test_a_receipt_cannot_name_a_file_outside_its_folder(tmp_path):
    write_folder(tmp_path, {"precious": b"1"})
    known = json.loads((tmp_path / RECEIPT).read_text())["precious"]
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / RECEIPT).write_text(json.dumps({"../precious": known}))
    write_folder(tmp_path / "out", {"a": b"1"})
    assert (tmp_path / "precious").exists()


@pytest.mark.parametrize(("path", "cause"), [("file", "this is a file"), ("no/out", "its folder does not exist")])
def test_a_path_that_cannot_be_a_folder_is_named(tmp_path, path, cause):
    (tmp_path / "file").write_bytes(b"mine")
    with pytest.raises(InputError, match=cause):
        write_folder(tmp_path / path, {"a": b"1"})
    assert content(tmp_path) == {"file": b"mine"}
