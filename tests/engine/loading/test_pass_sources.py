"""`--for ge-pass` refuses a model before it is priced or solved, and says how to get GE's dump."""

from pathlib import Path

import onnx_models
import pytest

import streamplan
from streamplan import InputError

HOW = "DUMP_GE_GRAPH=2 DUMP_GRAPH_LEVEL=3"
# Only their heads make them models, so reading any further would give another error.
HEADS = {"m.onnx": b"\x08\x07\xff", "m.pt2": b"PK\x03\x04 cut short", "config.json": b'{"model_type": "none"'}


@pytest.mark.parametrize("name", HEADS)
@pytest.mark.parametrize("command", ["solve", "compare", "tune --measure true"])
def test_a_command_refuses_a_model_by_its_head(cli, command, name):
    Path(name).write_bytes(HEADS[name])
    ran = cli(*command.split(), name, "--for", "ge-pass")
    said = " ".join(ran.stderr.split())
    assert ran.exit_code == 2 and HOW in said and ("ge-option" if name == "m.onnx" else "torchair") in said


@pytest.mark.parametrize("verb", [streamplan.solve, streamplan.compare])
def test_python_refuses_the_file_and_the_graph_read_from_it(tmp_path, verb):
    onnx_models.towers(path := tmp_path / "m.onnx")
    for source in (path, streamplan.load_graph(path, estimate_modes=True)):
        with pytest.raises(InputError, match=HOW):
            verb(source, target="ge-pass")


def test_a_graph_file_made_of_a_model_stays_plannable(tmp_path):
    onnx_models.towers(tmp_path / "m.onnx")
    streamplan.save(streamplan.load_graph(tmp_path / "m.onnx"), saved := tmp_path / "g.json")
    assert streamplan.solve(saved, target="ge-pass", method="greedy", work_limit=5).request.order == "fixed"


def test_a_batch_fails_only_the_models_job(cli):
    Path("m.onnx").write_bytes(HEADS["m.onnx"])
    streamplan.save(streamplan.Graph([streamplan.Op("a", 10)]), "g.json")
    rows = streamplan.batch(["m.onnx", "g.json"], "out", target="ge-pass", method="single", work_limit=5, jobs=1).rows
    assert {row.status: HOW in (row.reason or "") for row in rows} == {"failed": True, "optimal": False}
