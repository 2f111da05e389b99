import shlex
import sys
import tomllib
from pathlib import Path

import pytest

from streamplan import InputError
from streamplan.system import extras


def test_the_advice_names_this_python_and_the_extra_as_a_shell_takes_them(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/my env/python")
    words = shlex.split(extras.install_advice("cluster").partition("with: ")[2])
    assert words == ["/my env/python", "-m", "pip", "install", "streamplan[cluster]"]


def test_a_missing_package_is_told_from_a_broken_one(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r'^this needs absent, which is not installed; install the "run" extra with: '):
        extras.require("absent", "run", "this")
    (tmp_path / "broken.py").write_text("import absent")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=r"does not load \(No module named 'absent'\).*streamplan\[run]"):
        extras.require("broken", "run", "this")


def test_all_is_every_extra_that_a_user_needs():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    offered = project["optional-dependencies"]
    assert offered["all"] == [f"streamplan[{','.join(sorted(set(offered) - {'all', 'bench', 'lint', 'test'}))}]"]
