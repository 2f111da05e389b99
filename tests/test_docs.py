"""The manual's examples run: each page's commands and Python blocks, in order, in a folder of their own."""

import importlib
import importlib.util
import json
import re
import sys
from itertools import chain
from pathlib import Path

import pytest
from manual_pages import DOCS, PAGES, commands, flags_of, name_of, steps
from readers_files import supply, variables

from streamplan.cli import main
from streamplan.driver.methods import METHODS

# An example that holds one of these is only parsed.
NOT_RUN = {
    "--scheduler tcp://10.0.0.1": "needs a Dask cluster",
    "planned.capture(": "needs a GPU or an NPU",
    "import torch_npu": "needs an NPU",
    "import torchair": "test_torchair_scopes.py runs it, in a process of its own",
}
# Each is added to the commands that take it, unless they have it or the flag after it.
QUICK = [("--work-limit", 30, "--time-limit"), ("--repeats", 3, "--measure"), ("--warmups", 1, "--measure")]
# A block that starts with a source file's path is that file, or one line of a registry in it.
SOURCE = re.compile(r"# (?:engine/)?([\w/]+)\.py(?:, in (\w+))?\n")


def excuse(step):
    code = step if isinstance(step, str) else " ".join(step)
    return next((mark for mark in NOT_RUN if mark in code), None)


def quickened(words):
    unset = flags_of(commands().get(words[0], main)) - set(words)
    unset -= {"--repeats", "--warmups"} if "--stages" in words else set()
    added = [(flag, value) for flag, value, clash in QUICK if flag in unset and clash not in words]
    return [*words, *chain.from_iterable(added)]


@pytest.fixture
def follow(cli, monkeypatch):
    """Does what a page says."""
    methods, modules = set(METHODS), []

    def plug_in(code, path, registry):
        name = f"streamplan.{path.replace('/', '.')}"
        if registry is None:
            package = importlib.import_module(name.rpartition(".")[0])
            assert importlib.util.find_spec(name) is None, f"{name} is no new file"
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(f"{path}.py").write_text(code, encoding="utf-8")
            monkeypatch.setattr(package, "__path__", [*package.__path__, str(Path(path).parent.resolve())])
            modules.append(name)
            return
        module, (_, line) = importlib.import_module(name), code.splitlines()
        if isinstance(entries := getattr(module, registry), dict):
            monkeypatch.setitem(entries, *eval(f"{{{line}}}", vars(module)).popitem())
        else:
            monkeypatch.setattr(module, registry, (*entries, *eval(f"({line})", vars(module))))

    def run(page):
        supply(page)
        known = variables(page)
        for kind, step in steps(page):
            if excuse(step) and kind == "sh":
                commands()[step[0]].make_context(step[0], step[1:])
            elif excuse(step):
                compile(step, page.name, "exec")
            elif kind == "sh":
                ran = cli(*quickened(step))
                assert ran.exit_code == 0, (step, ran.output)
            elif source := SOURCE.match(step):
                plug_in(step, *source.groups())
            else:
                exec(compile(step, page.name, "exec"), known)

    yield run
    for name in set(METHODS) - methods:
        del METHODS[name]
    for name in modules:
        sys.modules.pop(name, None)


@pytest.mark.parametrize("page", [page for page in PAGES if any(steps(page))], ids=name_of)
def test_the_examples_of_a_page_run(follow, page):
    follow(page)


def test_each_excuse_is_for_one_example():
    assert sorted(filter(None, (excuse(step) for page in PAGES for _, step in steps(page)))) == sorted(NOT_RUN)


def test_the_contributors_reader_method_and_exporter_each_do_their_part(follow):
    follow(DOCS / "contributing.md")
    result = json.loads(Path("plan.json").read_text())["result"]
    assert (result["method"], result["single_stream_us"]) == ("round-robin", 77)
    assert Path("streams.txt").read_text() == "device 0: load right\ndevice 0: left sum\n"
