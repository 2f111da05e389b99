"""Every command that writes is run among strangers' files, and changes none but its named outputs."""

import os
import random
import shlex
import shutil
from pathlib import Path

import onnx_cuts
import pytest
from ascend_files import ge_proto, node
from batches import EXAMPLES
from snapshots import snapshot

import streamplan as sp

QUICK = "--method greedy --work-limit 20"
FUSE = f"fusing.json --fuse --fuse-launch-us 2 --fuse-gb-s 100 {QUICK}"
# The outputs that the user names as files are marked with @.
COMMANDS = [
    f"solve towers.json {QUICK} -o @m.json --graph-output @g.json --report @r.svg",
    f"solve {FUSE} -o @m.json",
    f"solve {FUSE} -o @m.json.gz",
    f"solve towers.json --keep-streams plan.json {QUICK} -o @m.json",
    f"compare towers.json plan.json {QUICK} -o @rows.csv --report @r.svg",
    "convert towers.json -o @g.json",
    "hardware cpu:2 -o @chip.json",
    "report towers.json plan.json --no-resolve -o @r.svg",
    "rebalance towers.json plan.json --work-limit 20 -o @m.json --graph-output @g.json",
    "pipeline three-stages.json --work-limit 20 -o @m.json",
    "pipeline towers.json plan.json --micro-batches 2 --work-limit 20 -o @m.json",
    "export towers.json plan.json --to launch-list -o @launches.csv",
    "export ge_proto_00001_Build.txt ge.json --to ge-pass -o out",
    "export m.onnx one.json --to onnx -o @planned.onnx",
    "export m.onnx two.json --to onnx -o .",
    "run m.onnx one.json --warmups 1 --repeats 3 --trace @trace.json",
    "tune towers.json --measure 'echo 5' --streams 1 --rounds 1 --work-limit 20 -o out",
    "batch towers.json --method single --work-limit 20 -j 1 -o . --report",
    f"batch {FUSE} -j 1 -o out",
]
DECOYS = ["m.graph.json", "index.html", "notes.txt", ".streamplan-notes.tmp", "plans/towers.graph.json", "out/a.txt"]
SEEDS = 12


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    for name in ("towers.json", "fusing.json", "three-stages.json"):
        shutil.copy(EXAMPLES / name, folder)
    (dump := folder / "ge_proto_00001_Build.txt").write_text(ge_proto(main=[node("a"), node("b")]))
    sp.save(sp.solve(dump, method="greedy", work_limit=20, target="ge-pass"), folder / "ge.json")
    sp.save(sp.solve(folder / "towers.json", method="greedy", work_limit=20), folder / "plan.json")
    graph = sp.load_graph(onnx_cuts.external(folder / "m.onnx"), hardware="ascend-910b-x8")
    one = sp.solve(graph, method="single", work_limit=20)
    sp.save(one, folder / "one.json")
    ops = one.streams[0].ops
    crossing = [(edge.source, edge.target) for edge in graph.edges if edge.source in ops[:3] and edge.target in ops[3:]]
    sends = tuple(sp.Transfer(0, 1, (edge,)) for edge in dict.fromkeys(crossing))
    two = sp.Plan((sp.Stream(ops[:3], 0), sp.Stream(ops[3:], 1)), transfers=sends, hardware=graph.hardware)
    sp.save(two, folder / "two.json")
    return folder


def plant(path, rng, inputs):
    """Puts at `path` a file of a stranger's: a new one, an edit, or a link to another file or to an input."""
    path.parent.mkdir(parents=True, exist_ok=True)
    other = Path(f"theirs-{rng.getrandbits(32)}").absolute()
    old = path.read_bytes() if path.is_file() else b""
    path.unlink(missing_ok=True)
    kind = rng.choice(["file", "edit", "symlink", "dangling", "hard link", "symlink to input", "hard link to input"])
    if kind in ("file", "edit"):
        path.write_bytes(old + b"mine\n" if kind == "edit" else rng.randbytes(20))
        return
    if kind.endswith("input"):
        other = Path(rng.choice(inputs)).absolute()
    elif kind != "dangling":
        other.write_bytes(rng.randbytes(20))
    (path.hardlink_to if kind.startswith("hard") else path.symlink_to)(other)


@pytest.mark.parametrize("command", COMMANDS)
def test_no_byte_changes_but_in_named_outputs(cli, inputs, tmp_path, monkeypatch, command):
    words = [word.removeprefix("@") for word in shlex.split(command)]
    named = [word[1:] for word in shlex.split(command) if word.startswith("@")]
    read = [word for word in words if (inputs / word).is_file()] + ["weights.bin"] * ("m.onnx" in words)
    monkeypatch.chdir(clean := shutil.copytree(inputs, tmp_path / "clean"))
    for _ in range(2):
        assert (done := cli(*words)).exit_code == 0, done.stderr
    given = snapshot(inputs)
    written = sorted(name for name, data in snapshot().items() if name not in given and data is not None)
    assert written and set(named) <= set(written)
    visible, refusals = [name for name in written if "/written/" not in name], 0
    for seed in range(SEEDS):
        rng = random.Random(f"{command} {seed}")
        monkeypatch.chdir(shutil.copytree(clean if seed % 2 else inputs, tmp_path / str(seed)))
        planted = sorted({rng.choice(visible), *rng.sample(written + DECOYS, rng.randrange(3))})
        for name in planted:
            plant(Path(name), rng, read or ["plan.json"])
        ours = {name for name in written if name not in planted}
        may_change = ours | {os.path.relpath(os.path.realpath(name)) for name in named} - set(read)
        before, done = snapshot(), cli(*words)
        after = snapshot()
        assert done.exit_code in (0, 2), (seed, done.stderr)
        if done.exit_code == 2:
            refusals += 1
            assert after == before, seed
            assert any(Path(name).name in done.stderr.splitlines()[-1] for name in (*planted, *named)), seed
        assert [name for name in before if after.get(name, ...) != before[name] and name not in may_change] == [], seed
        assert not [name for name in after.keys() - before.keys() - may_change if name.startswith("theirs")], seed
    assert refusals or set(visible) == set(named)
