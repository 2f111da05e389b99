"""The files that the manual takes its reader to have, under the names that it gives them."""

import re
import shutil
from pathlib import Path

import ascend_files
import numpy as np
import onnx_models
from manual_pages import DOCS, blocks, text_of

import streamplan

CHIP = "ascend-910b3"


def supply(page):
    """Write those that the page's examples name into the working folder."""
    shutil.copytree(DOCS / "examples", "docs/examples")
    code = "\n".join(block for language in ("sh", "python", "toml") for block in blocks(page, language))
    for name, write in FILES.items():
        if re.search(rf"(?<![\w.-]){re.escape(name.partition('/')[0])}(?![\w.-])", code):
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            write(Path(name))


def variables(page):
    """What the page's Python blocks use without making it."""
    known = {"inputs": {"x": np.ones((8, 32), np.float32)}}
    if "(example,)" in text_of(page) or "model(example)" in text_of(page):
        model, (example,) = _torch_model()
        known |= {"model": model, "example": example}
    return known


def _torch_model():
    import torch_models

    return torch_models.seeded(torch_models.Branches)


def _archive(path):
    import torch

    torch.export.save(torch.export.export(*_torch_model()), path)


def _encoder(path):
    nodes = [
        onnx_models.node("MatMul", "x u", "left"),
        onnx_models.node("MatMul", "x v", "right"),
        onnx_models.node("Add", "left right", "y"),
    ]
    weights = onnx_models.weights(u=(32, 32), v=(32, 32))
    onnx_models.save(path, nodes, {"x": ["batch_size", "sequence_length", 32]}, weights)


def _net(path):
    """The model behind the dump and the device profile."""
    nodes = [
        onnx_models.node("MatMul", "x u", "a", "left"),
        onnx_models.node("MatMul", "x v", "b", "right"),
        onnx_models.node("Add", "a b", "y", "sum"),
    ]
    onnx_models.save(path, nodes, {"x": [8, 32]}, onnx_models.weights(u=(32, 32), v=(32, 32)))


def _runtime_profile(path):
    Path(onnx_models.take_profile(onnx_models.towers(Path("profiled.onnx")))).replace(path)


def _ge_nodes(side_stream=0):
    return [
        ascend_files.node("x", "Data"),
        ascend_files.node("left", inputs=["x:0"]),
        ascend_files.node("right", inputs=["x:0"], stream=side_stream),
        ascend_files.node("sum", "Add", ["left:0", "right:0"]),
        ascend_files.node("out", "NetOutput", ["sum:0"]),
    ]


def _device_profile(path):
    times = {"left": 30, "right": 40, "sum": 5}
    ascend_files.write_profile(path, [ascend_files.task(*one, step=step) for step in (1, 2) for one in times.items()])


def _profile_with_shapes(path):
    header = ["Name", "Type", "Accelerator Core", "Start Time(us)", "Duration(us)", "Block Dim"]
    header += [f"{side} {title}" for side in ("Input", "Output") for title in ("Shapes", "Data Types")]
    rows = [
        [f"k{at}", "Gelu", "AI_VECTOR_CORE", 100 * at, 20 + 8 * at, 40, *[f'"{512 * at},1024"', "FLOAT16"] * 2]
        for at in range(1, 9)
    ]
    path.write_text(ascend_files.table([header, *rows]))


def _graph(path):
    streamplan.save(streamplan.Graph([streamplan.Op(name, 10_000, weight_bytes=1024) for name in "abcd"]), path)


def _running_plan(path):
    streamplan.save(streamplan.Plan((streamplan.Stream(("a", "b"), 0), streamplan.Stream(("c", "d"), 1))), path)


def _text(text):
    return lambda path: path.write_text(text)


def _block(page, language):
    return lambda path: path.write_text(blocks(DOCS / page, language)[0])


def _benchmark(microseconds):
    def write(path):
        path.write_text(f"#!/bin/sh\necho {microseconds}\n")
        path.chmod(0o755)

    return write


FILES = {
    "model.onnx": onnx_models.towers,
    "profile.json": _runtime_profile,
    "net.onnx": _net,
    "encoder.onnx": _encoder,
    "ranker.onnx": onnx_models.towers,
    "ranker-profile.json": _runtime_profile,
    "models/towers.onnx": onnx_models.towers,
    "more/nested/convolutions.onnx": onnx_models.convolutions,
    "chips/mine.json": lambda path: streamplan.save(streamplan.load_hardware(CHIP), path),
    "nightly.toml": _block("reference/planning/batch.md", "toml"),
    "model.pt2": _archive,
    "config.json": _text('{"model_type": "gpt2", "n_layer": 1, "n_embd": 32, "n_head": 2, "vocab_size": 64}'),
    "ge_proto_00001_Build.txt": _text(ascend_files.ge_proto(main=_ge_nodes())),
    "ge_proto_00002_Build.txt": _text(ascend_files.ge_proto(main=_ge_nodes(side_stream=1))),
    "model.om.json": _text(ascend_files.atc_json(_ge_nodes())),
    "PROF_DIR/op_summary_1.csv": _device_profile,
    "kernel_details.csv": _profile_with_shapes,
    "build-and-bench.sh": _benchmark(50),
    "bench-without-pass.sh": _benchmark(75),
    "bandwidth.csv": _text("GB/s,NPU0,NPU1\nNPU0,,25\nNPU1,24,\n"),
    "model.json": _graph,
    "running.json": _running_plan,
    "fresh.csv": _text("name,duration_us\na,40\nb,40\n"),
    "model.ops": _block("contributing.md", "text"),
}
