import io
import json
import subprocess
import sys
import zipfile
from fractions import Fraction
from functools import cache

import pytest
import torch
from torch_models import Branches, seeded

from streamplan.models.errors import InputError
from streamplan.running.pytorch.backend import TorchModel


@cache
def parts():
    torch.export.save(torch.export.export(*seeded(Branches)), data := io.BytesIO())
    with zipfile.ZipFile(data) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def edited(folder, ending, change):
    with zipfile.ZipFile(path := folder / "model.pt2", "w") as archive:
        for name, data in parts().items():
            archive.writestr(name, change(data) if name.endswith(ending) else data)
    return path


def swap(old, new):
    def change(data):
        assert old in data
        return data.replace(old, new, 1)

    return change


def pickled(value):
    torch.save(value, data := io.BytesIO())
    return lambda _: data.getvalue()


@pytest.mark.parametrize(
    ("ending", "change", "message"),
    [
        ("weights_config.json", swap(b'"use_pickle": false', b'"use_pickle": true'), '"weight_0" is a pickle'),
        ("model.pt", pickled(((Fraction(1, 2),), {})), "example inputs are not plain tensors"),
        ("model.pt", pickled(None), "example inputs are not plain tensors"),
        ("model.pt", pickled(torch.ones(1, 4, 6, 6)), "example inputs are not plain tensors"),
        ("model.pt", lambda _: b"", "holds no example inputs"),
        ("model.json", swap(b"torch.ops.aten.cat.default", b"torch.save"), '"torch.save", which is no operator'),
        ("model.json", swap(b"aten.cat.default", b"mine.fused.default"), "import the library that defines it"),
        ("model.json", swap(b'{"as_int": 6}', b'{"as_expr": {"expr_str": "print(6)"}}'), "is not arithmetic"),
        ("model.json", swap(b'"type": "cpu"', b'"type": "meta"'), "no weights to run"),
        ("model.json", lambda data: data[:100], "truncated or damaged"),
        ("weight_0", lambda data: data[:8], "PyTorch cannot load it"),
    ],
)
def test_a_file_that_cannot_be_run_safely_gets_one_line(tmp_path, ending, change, message):
    with pytest.raises(InputError, match=rf"^[^\n]*model\.pt2: [^\n]*{message}[^\n]*$"):
        TorchModel(edited(tmp_path, ending, change))


def test_guards_classes_and_the_saved_device_are_left_behind(tmp_path):
    def change(data):
        document = json.loads(data.replace(b'"type": "cpu", "index": null', b'"type": "cuda", "index": 1'))
        document["guards_code"] = ["1 / 0"]
        signature = document["graph_module"]["module_call_graph"][0]["signature"]
        signature["out_spec"] = signature["in_spec"].replace("builtins.dict", "absent.Output")
        return json.dumps(document)

    module, inputs = seeded(Branches)
    outputs = TorchModel(edited(tmp_path, "model.json", change), device="cpu").reference()
    torch.testing.assert_close(outputs, {"mean": module(*inputs)})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": torch.ones(2, 4, 6, 6)}, r'input "x" is torch.float32 \[2, 4, 6, 6\], but it was exported for'),
        ({"inputs": {"y": torch.ones(1, 4, 6, 6)}}, 'its inputs are "x", not "y"'),
        ({"inputs": ()}, "takes 1 inputs and was given 0"),
        ({"device": "tpu"}, 'there is no device "tpu"; choose cpu, cuda or npu'),
        ({"device": "cuda:99"}, 'no device "cuda:99", which needs a CUDA build'),
        ({"device": "npu:99"}, 'no device "npu:99", which needs torch_npu'),
    ],
)
def test_wrong_inputs_and_absent_devices_are_named(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        TorchModel(edited(tmp_path, "nothing", None), **options)


def test_given_inputs_stand_in_for_examples_that_cannot_be_read(tmp_path):
    module, inputs = seeded(Branches)
    model = TorchModel(edited(tmp_path, "model.pt", pickled(torch.ones(1))), inputs, device="cpu")
    torch.testing.assert_close(model.reference(), {"mean": module(*inputs)})


def test_without_torch_each_entrance_names_the_extra(tmp_path):
    (config := tmp_path / "config.json").write_text('{"model_type": "bert"}')
    code = """
import sys
sys.modules["torch"] = None
import streamplan
from streamplan.exporters.registry import exporter
from streamplan.running.opening import open_model

exporter("torch"), exporter("torchair")
model, config = sys.argv[1:]
from_torch, load_graph = streamplan.from_torch, streamplan.load_graph
for call, source in (from_torch, None), (load_graph, model), (load_graph, config), (open_model, model):
    try:
        call(source)
    except streamplan.InputError as error:
        print(error)
"""
    command = [sys.executable, "-c", code, edited(tmp_path, "nothing", None), config]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert ['needs torch, which is not installed; install the "torch" extra' in line for line in lines] == [True] * 4


def test_named_inputs_may_come_in_any_order(tmp_path):
    class Difference(torch.nn.Module):
        def forward(self, a, b):
            return a - b

    TorchModel(Difference(), (torch.ones(1), torch.ones(1))).save(path := tmp_path / "model.pt2")
    model = TorchModel(path, {"b": torch.ones(1), "a": torch.full((1,), 5.0)}, device="cpu")
    assert model.reference()["sub"].item() == 4
