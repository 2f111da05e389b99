import os
import shutil
import subprocess
import sys

import pytest

from streamplan.cli import main
from streamplan.cli.shells import SHELLS


def offered(shell, line, monkeypatch):
    word = line.rpartition(" ")[2]
    monkeypatch.setenv("COMP_WORDS", f"streamplan {line}")
    monkeypatch.setenv("COMP_CWORD", word if shell == "fish" else str(line.count(" ") + 1))
    completer = SHELLS[shell](main, {}, "streamplan", "_STREAMPLAN_COMPLETE")
    found = completer.get_completions(*completer.get_completion_args())
    return [one.value if one.type == "plain" else "<files>" for one in found]


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("so", ["solve"]),
        ("nothing", []),
        ("solve g --time-l", ["--time-limit"]),
        ("solve g --nothing", []),
        ("solve g --capacity ", ["windows", "strict", "queue"]),
        ("solve g --method he", ["heft"]),
        ("compare g --method heft,cp", ["heft,cpsat"]),
        ("solve g --for torch", ["torchair", "torch"]),
        ("export g p --to tr", ["trace"]),
        ("explain g p --hardware cp", ["cpu"]),
        ("check g p --hardware=cp", ["--hardware=cpu"]),
        ("hardware cp", ["cpu"]),
        ("report zoo:resnet5", ["zoo:resnet50"]),
        ("zoo resnet5", ["resnet50"]),
        ("solve ", ["<files>"]),
        ("solve g --hardware ./chip", ["<files>"]),
        ("solve g --dim broken --profile ", ["<files>"]),
    ],
)
def test_tab_offers_what_can_stand_there(shell, line, expected, monkeypatch):
    assert offered(shell, line, monkeypatch) == expected


def test_bash_gets_only_the_part_after_a_colon_or_an_equals_sign(monkeypatch):
    assert offered("bash", "solve zoo : resnet5", monkeypatch) == ["resnet50"]
    assert "resnet50" in offered("bash", "solve zoo :", monkeypatch)
    assert offered("bash", "solve zoo : dlrm --method = he", monkeypatch) == ["heft"]
    assert offered("bash", "solve g --order =", monkeypatch) == ["free", "fixed"]


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_the_printed_script_completes_in_bash(cli):
    script = cli("completion", "bash").stdout + (
        "COMP_WORDS=(streamplan solve zoo : resnet5 --json) COMP_CWORD=4\n"
        '_streamplan_completion streamplan resnet5 :; echo "${COMPREPLY[@]}"'
    )
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])  # noqa: PTH120
    done = subprocess.run(["bash", "-c", script], env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("resnet50\n", "")
