"""Reads folders of public measurements into samples, for `fit_presets.py` and `benchmark_estimates.py`.

A file is known by its name or its folder. docs/internals/cost-model.md lists the sources.
"""

import csv
import gzip
import json
import math
import re
import warnings
from pathlib import Path
from typing import NamedTuple

import streamplan
from streamplan.catalog.fitted import FIT_OF
from streamplan.costs.calibration import Sample, distinct
from streamplan.costs.ops import products, vectors
from streamplan.costs.ops.attention import Attention, attention
from streamplan.costs.ops.collectives import collective, collective_named
from streamplan.costs.ops.tensors import Tensor
from streamplan.importers.ascend.calls import Call, Operand
from streamplan.importers.ascend.work import work_of
from streamplan.loading.measured import chip_preset
from streamplan.profiles.device.files import read_tasks
from streamplan.profiles.device.work import measured_kernels

MAX_TABLE_ROWS = 4000
"""A larger table is thinned evenly."""
LEAST_PRICED = 0.2
"""Less of a trace can be priced only if it was recorded without shapes."""
# An Ascend profile does not name its chip. The first word that its path has gives the preset.
ASCEND_CHIPS = {
    "gen1": "ascend-910b-gen1",
    "a3_": "ascend-910-9362",
    "a5_": "ascend-950dt",
    "cann83": "ascend-910b4",
    "": "ascend-910b2",
}
# First-generation profiles label each type with its neighbour's name.
GEN1_TYPES = {"FLOAT": "fp16", "FLOAT16": "fp32", "INT16": "int32", "INT32": "int64", "UINT8": "int16"}
GEN1_LAYOUTS = {"FracZ": "FRACTAL_Z", "DefaultFormat": "ND"}


class Recording(NamedTuple):
    name: str
    """Several files of one model, or of one source's tables, share it, and are left out together."""
    kind: str
    """`model`, or the kind of table."""
    chip: str
    samples: list[Sample]
    priced_share: float = 1.0

    @property
    def fit(self):
        return FIT_OF[self.chip]


def read_folders(folders):
    """Read every known file once, however many of the folders have it."""
    found = {}
    for path in (path for folder in folders for path in sorted(Path(folder).rglob("*")) if path.is_file()):
        for recording in _read(path):
            if recording.samples and recording.priced_share >= LEAST_PRICED:
                found.setdefault(tuple((one.work, one.measured_ns) for one in recording.samples), recording)
    return list(found.values())


def _read(path):
    gpu = f"cuda-{path.name[:4]}"
    tables = (
        (r"_gemm_vllm\.csv", "GEMM", gpu, _gemms),
        (r"_nccl\.csv", "collectives", gpu, _collectives),
        (r"_vidur_llama", "Vidur", gpu, _vidur),
        (r"_vidur_send_recv", "sends", gpu, _sends),
        (r"_trt_.*\.graph\.json", "TensorRT", gpu, _tensorrt),
        (r"^910b_MatMulV2", "GEMM", "ascend-910b2", _ascend_gemms),
        (r"^910b_FusedInferAttention", "attention", "ascend-910b2", lambda path: _large(_ascend_attentions(path))),
        (r"_(context|generation)_attention", "attention", gpu, lambda path: _some(list(_attentions(path)))),
    )
    for pattern, kind, chip, reader in tables:
        if re.search(pattern, path.name):
            rows = [(work, round(us * 1000), None) for work, us in reader(path)]
            rows = rows[:: math.ceil(len(rows) / MAX_TABLE_ROWS) | 1]
            name = f"{chip.partition('-')[2]} {kind} table"
            samples = distinct(rows, streamplan.load_hardware(chip), name)
            return [Recording(name, kind, chip, [one._replace(calls=1) for one in samples])]
    if path.name.endswith(".ops.csv.gz"):
        return [_model(path, ASCEND_CHIPS["gen1"], [kernel[1:] for kernel in gen1_kernels(path)])]
    if path.name.endswith((".json.gz", ".json", ".csv", ".db", "kineto.tar.gz")) and path.parent.name not in (
        "tables",
        "limits",
        "anchors",
    ):
        return _profile(path)
    return []


def _profile(path):
    with warnings.catch_warnings(action="ignore"):
        tasks = read_tasks(path)
        # A collective's time in a model includes waiting for the other ranks.
        kernels = [one for one in measured_kernels(path, tasks) if not one.is_collective]
    if preset := chip_preset(tasks.chip):
        chip = preset.name
    elif path.suffix == ".csv":
        chip = next(chip for word, chip in ASCEND_CHIPS.items() if word in path.name)
    else:
        return []
    return [_model(path, chip, [(one.work, one.duration_ns, one.blocks) for one in kernels])]


def _model(path, chip, kernels):
    name = re.sub(r"^[ahvb]\d00_|_rank\d+$", "", path.name.partition(".")[0])
    priced = [kernel for kernel in kernels if kernel[0]]
    share = sum(ns for _, ns, _ in priced) / max(1, sum(ns for _, ns, _ in kernels))
    return Recording(name, "model", chip, distinct(priced, streamplan.load_hardware(chip), name), share)


def _rows(path):
    with gzip.open(path, "rt", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def _gemm(m, n, k, dtype="bf16"):
    return products.matmul(Tensor((m, k), dtype), Tensor((k, n), dtype), result=Tensor((m, n), "bf16"))


def _gemms(path):
    """Read the bf16 rows. The times of the fp8 rows include a kernel that quantises the input."""
    rows = [row for row in _rows(path) if row["gemm_dtype"] == "bfloat16"]
    return [(_gemm(*(int(row[size]) for size in "mnk")), 1000 * float(row["latency"])) for row in rows]


def _collectives(path):
    """A message's size counts the elements of the whole buffer, of which an all-gather's input is one rank's part."""
    for row in _rows(path):
        family, ranks = collective_named(row["op_name"]), int(row["num_gpus"])
        size = int(row["message_size"]) // (ranks if family == "all_gather" else 1)
        dtype = "fp16" if row["nccl_dtype"] == "half" else "int8"
        yield collective(family, [Tensor((size,), dtype)], ranks), 1000 * float(row["latency"])


def _sends(path):
    for row in _rows(path):
        if row["devices_per_node"] == "2":  # The rest cross a network.
            work = collective("send", [Tensor((int(row["size"]),), "int8")], 2)
            yield work, 1000 * float(row["time_stats.send_recv.median"])


def vidur_layers(path):
    """Yield each row's tensor-parallel width, and the work and the microseconds of each op of its layer."""
    for row in _rows(path):
        ways, tokens, width = (int(row[key]) for key in ("num_tensor_parallel_workers", "num_tokens", "n_embd"))
        inner = int(row["n_expanded_embd"]) // ways

        def rows(length, tokens=tokens):
            return Tensor((tokens, length), "fp16")

        norm = vectors.named("rms_norm", [rows(width), rows(width, 1)], [rows(width)])
        works = {
            "input_layernorm": norm,
            "attn_pre_proj": _gemm(tokens, 3 * width // ways, width),
            "attn_rope": vectors.named("rope", [rows(width // ways)] * 2, [rows(width // ways)] * 2),
            "attn_post_proj": _gemm(tokens, width, width // ways),
            "post_attention_layernorm": norm,
            "mlp_up_proj": _gemm(tokens, 2 * inner, width),
            "mlp_act": vectors.named("silu_and_mul", [rows(inner)] * 2, [rows(inner)]),
            "mlp_down_proj": _gemm(tokens, width, inner),
            "add": vectors.named("add", [rows(width)] * 2, [rows(width)]),
        }
        yield ways, [(work, 1000 * float(row[f"time_stats.{op}.median"])) for op, work in works.items()]


def _vidur(path):
    return [op for _, layer in list(vidur_layers(path))[::7] for op in layer]


def _tensorrt(path):
    times = json.loads(Path(str(path).replace(".graph.", ".profile.")).read_bytes())
    us = {entry["name"]: 1000 * entry["medianMs"] for entry in times if "name" in entry}
    for layer in json.loads(path.read_bytes())["Layers"]:
        (image, *others), (result,) = (
            [Tensor(tuple(one["Dimensions"]), "fp16") for one in layer[side]] for side in ("Inputs", "Outputs")
        )
        if layer["LayerType"] == "CaskConvolution":
            weight, channels = Tensor((layer["Weights"]["Count"],), "fp16"), layer["OutMaps"]
            places = result.elements // channels
            work = products.convolution(image, weight, [result, *others], places=places, channels=channels)
            yield work, us[layer["Name"]]
        elif layer["LayerType"].endswith("Pooling"):
            yield vectors.pool([image], [result], math.prod(layer["WindowSize"])), us[layer["Name"]]


def _ascend_gemms(path):
    for row in _rows(path):
        m, k, n, _ = map(int, re.split("[,;]", row["Input Shapes"]))
        yield (
            _gemm(
                m,
                n,
                k,
            ),
            float(row["Average Duration(us)"]),
        )


def _attentions(path):
    for row in _rows(path):
        batch, heads, kv_heads, queries, past, size = (
            int(row[key]) for key in ("batch_size", "num_heads", "num_key_value_heads", "isl", "step", "head_dim")
        )
        if row["kv_cache_dtype"] == "bfloat16" and past + queries >= 128:  # Models hardly run shorter ones.
            sizes = Attention(batch, heads, kv_heads, queries, past + queries, size, causal=True)
            yield attention(sizes, "bf16"), 1000 * float(row["latency"])


def _ascend_attentions(path):
    for row in _rows(path):
        batch, length, heads, size = (int(row[key]) for key in ("Batch", "Seq Len", "Num Heads", "Head Size"))
        queries = length if row["Op Type"] == "attention_context" else 1
        sizes = Attention(batch, heads, int(row["Num KV Heads"]) or heads, queries, length, size, causal=True)
        yield attention(sizes, "bf16"), float(row["Average Duration(us)"])


def _large(rows):
    """Keep some of the rows that have too much work for the harness's own launches to have set their time."""
    return _some([(work, us) for work, us in rows if work.flops >= 2e10 or work.moved_bytes >= 1.5e8])


def _some(rows):
    return rows[:: len(rows) // 200 | 1]


def gen1_kernels(path):
    """Yield the type, work, ns and blocks of each kernel of a first-generation MindSpore step."""
    times = _rows(Path(str(path).replace(".ops.", ".times.")))
    ms = {row["full_op_name"]: float(row["execution_time"]) for row in times}
    for row in _rows(path):
        if row["full_op_name"] not in ms:
            continue
        sides = {"input": [], "output": []}
        for key, tensor in json.loads(row["op_info"]).items():
            shape = tuple(int(size) for size in tensor["shape"].split(",") if size)
            dtype = GEN1_TYPES.get(tensor["data_type"].removeprefix("NUMBER_TYPE_"), "int8")
            layout = GEN1_LAYOUTS.get(tensor["format"], tensor["format"])
            sides[key.partition("_")[0]].append(Operand(shape, dtype, layout=layout))
        if row["op_type"] == "AtomicAddrClean":  # It lists the next kernel's input, and clears only its small sums.
            sides = {"input": [], "output": [Operand((1,), "fp32")]}
        work = work_of(Call(row["op_type"], sides["input"], sides["output"]))
        yield row["op_type"], work, round(ms[row["full_op_name"]] * 1e6), int(row["block_dim"])
