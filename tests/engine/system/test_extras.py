import shlex
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest

from streamplan import InputError
from streamplan.system import extras

DECLARED = ["click>=8.2", 'dask[distributed]>=2025.1; extra == "cluster"', 'onnxruntime>=1.21; extra == "run"']


@pytest.fixture(autouse=True)
def declared(monkeypatch):
    monkeypatch.setattr(metadata, "requires", lambda _name: DECLARED)


def test_the_command_names_this_python_and_the_packages_as_a_shell_takes_them(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/my env/python")
    monkeypatch.setattr("importlib.util.find_spec", lambda _name: True)
    words = shlex.split(extras.install_command("cluster"))
    assert words == ["/my env/python", "-m", "pip", "install", "dask[distributed]>=2025.1"]


def test_an_environment_without_pip_is_not_told_to_use_it(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda _name: None)
    monkeypatch.setattr("shutil.which", lambda _name: "/bin/uv")
    assert extras.install_command("run").startswith("uv pip install --python ")


def test_a_missing_package_is_told_from_a_broken_one(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r'^this needs absent, which is not installed; install the "run" extra with: '):
        extras.require("absent", "run", "this")
    (tmp_path / "broken.py").write_text("import absent")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=r"does not load \(No module named 'absent'\).*onnxruntime>=1.21"):
        extras.require("broken", "run", "this")


def test_all_is_every_extra_that_a_user_needs():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    offered = project["optional-dependencies"]
    assert offered["all"] == [f"streamplan[{','.join(sorted(set(offered) - {'all', 'bench', 'lint', 'test'}))}]"]
