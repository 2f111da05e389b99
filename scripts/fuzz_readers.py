"""Every reader of streamplan, called as the commands call it, with the sound files that it is given changed."""

import json
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import fuzz_seeds as seeds
from fuzz_mutations import any_node, in_cells, in_fields, in_json, in_lines, in_members, in_tokens

import streamplan as sp
from streamplan.analysis.drift import load_drift
from streamplan.analysis.playback import Playback
from streamplan.batching.jobs import list_jobs
from streamplan.catalog.edits import with_measured_links
from streamplan.catalog.presets import preset
from streamplan.formats.bandwidth_table import read_bandwidths
from streamplan.formats.content import read_bytes
from streamplan.formats.durations_table import read_durations
from streamplan.formats.feeds_json import feeds_from_json
from streamplan.formats.graph_json import graph_from_json, graph_to_json
from streamplan.formats.hardware_json import hardware_to_json
from streamplan.formats.json_text import dump_json, parse_json
from streamplan.importers.onnx_model.split import open_splitter
from streamplan.importers.registry import import_source
from streamplan.loading.plans import compilers_plan
from streamplan.pipelines.experts.file import read_layer
from streamplan.pipelines.kernel.file import kernel_from_json
from streamplan.pipelines.kernel.sweep import tilings
from streamplan.reporting import inspection
from streamplan.running.opening import read_inputs
from streamplan.tuning.command import read_times

EXAMPLES, STORED = seeds.ROOT / "docs" / "examples", seeds.ROOT / "tests" / "promises" / "stored" / "1"
JSON, TEXT, TABLE = [in_json], [in_tokens, in_tokens, in_tokens, in_lines], [in_cells] * 4 + [in_tokens, in_lines]

DOT = b"""strict digraph "g" {
node [duration_us=2]; edge [tensor=<t>];
subgraph s { a [demand="aic=4", Weights="w=1 KiB", modes="[{'duration_us': 3}]"] }
subgraph s {} -> {b:p} [bytes=64];
}
"""
BANDWIDTHS = [
    b"GB/s,NPU0,NPU1,NPU2\nNPU0,X,27.5,12\nNPU1,27.5,X,25\nNPU2,12,25,X\n",
    b"src,dst,bandwidth_gb_s,latency_us\n0,1,27.5,1\nNPU2,NPU0,12,2\n1,2,25,0.5\n",
    b"X 27.5 GB/s 96 Gb/s\nX 25000 MB/s\nX\n",
]
OPS = b"Op,Time (ms),Depends on,aic,type,device,group,stream\na,1.5,,4,Mul,0,g,s\nb,2,a,,Add,1,,\nTotal,3.5,,,,,,\n"
NSIGHT = b"""Start (ns),Duration (ns),CorrId,GrdX,GrdY,GrdZ,Device,Strm,Name
1000,5000,1,8,2,1,NVIDIA A100 (0),7,k1
2000,4500,2,,,,NVIDIA A100 (0),9,[CUDA memset]
"""
MANIFEST = b"""hardware = "cpu"
time_limit = 1.5
[[models]]
graph = "article.json"
name = "small"
streams = [1, "2-3"]
seed = 4
[[models]]
graph = "zoo:dlrm"
dims = { batch = [8, 16] }
"""
CONFIG = {"model_type": "gpt2", "architectures": ["GPT2Model"], "n_layer": 1, "n_embd": 8, "n_head": 2, "vocab_size": 9}


class Reader(NamedTuple):
    read: Callable[[Path], object]
    seeds: Sequence[bytes]
    ways: Sequence[Callable]
    share: int = 100
    """Slow readers get fewer of the inputs."""
    suffix: str = ""


def graph(path, **options):
    """A graph that was read can be saved, and opens again."""
    saved = dump_json(graph_to_json(sp.load_graph(path, **options)))
    try:
        graph_from_json(parse_json(saved, "saved"), "saved", preset)
    except sp.InputError as error:
        raise AssertionError(f"it is read, but does not open once it is saved: {error}") from None


def _dump(path):
    graph(path)
    if b"stream_id: 1" in path.read_bytes():
        compilers_plan(path)


def _document(path):
    return parse_json(read_bytes(path), str(path)), str(path)


def _kernel(path):
    """Its formulas are worked out for each tiling."""
    kernel = kernel_from_json(*_document(path), None, {})
    for tiling in islice(tilings(kernel), 2):
        tiling.misfit(depths := (1,) * len(kernel.rings)) or tiling.bound_ns(depths)


def _model(path):
    """As far as the model and its inputs. Tracing it is torch's work, and takes seconds."""
    source = import_source(read_bytes(path), str(path))
    return source.example(1, 8) if hasattr(source, "example") else graph(path)


def _inspect(path):
    found = sp.inspect(path, "ascend-910b")
    return dump_json(inspection.to_json(found)), inspection.sections(found)


def _files(folder, *names):
    return [(folder / name).read_bytes() for name in names]


def all_readers(folder):
    """By name. The files that readers need beside their input are written to `folder`."""
    article, fields = sp.load_graph(EXAMPLES / "article.json"), sp.load_graph(STORED / "fields.graph.json")
    sp.save(article, folder / "article.json")
    by_hand = sp.load_plan(STORED / "fields.by-hand.plan.json")
    playback = Playback(fields, fields.hardware, by_hand)
    in_order = [fields.ops[at].name for at in fields.order]
    towers = seeds.models.towers(folder / "towers.onnx", widths=(4,))
    ops = [sp.Op(name, 1000, type=f"aten.{name}.default") for name in ("linear", "view", "relu_")]
    calls = sp.Graph(tuple(ops), (sp.Edge("linear", "view"), sp.Edge("view", "relu_")))
    (protos, pbtxts, compiled), (graphml, node_link), chip = seeds.ge_dumps(), seeds.drawings(), preset("ascend-910b")
    details, summary = seeds.device_tables()
    traces = [seeds.ascend_trace(), seeds.runtime_profile(folder), *seeds.torch_traces()]
    (folder / "cuda.json").write_bytes(seeds.torch_traces()[1])
    graphs = _files(EXAMPLES, "fusing.json", "training.json") + _files(STORED, "fields.graph.json")
    plans = _files(STORED, "fields.plan.json", "fields.throughput.plan.json", "fields.by-hand.plan.json")

    def profile_of(source):
        return lambda path: graph(source, profile=path, hardware=chip)

    def links(path):
        return hardware_to_json(with_measured_links(chip, read_bandwidths(read_bytes(path), str(path)), path.name))

    return {
        "graph": Reader(graph, graphs, JSON),
        "hardware": Reader(lambda path: graph(fields, hardware=path), _files(STORED, "cards.hardware.json"), JSON),
        "plan": Reader(lambda path: sp.check(fields, path), plans, JSON),
        "stages": Reader(lambda path: graph(path, dims={"iterations": 3}), _files(EXAMPLES, "three-stages.json"), JSON),
        "kernel": Reader(_kernel, _files(EXAMPLES, "matmul.json"), JSON),
        "experts": Reader(lambda path: read_layer(*_document(path), {}, None), _files(EXAMPLES, "experts.json"), JSON),
        "feeds": Reader(
            lambda path: feeds_from_json(*_document(path), {}, None, preset), _files(EXAMPLES, "video-feeds.json"), JSON
        ),
        "manifest": Reader(lambda path: list_jobs([str(path)], folder / "out", {}, []), [MANIFEST], TEXT, 50, ".toml"),
        "onnx": Reader(graph, list(seeds.onnx_files(folder)), [in_fields], 200),
        "onnx-ops": Reader(graph, [towers.read_bytes()], [any_node], 200),
        "onnx-weights": Reader(open_splitter, [seeds.external_model(folder)], [in_fields]),
        "onnx-profile": Reader(profile_of(towers), [seeds.runtime_profile(folder)], JSON),
        "ge-proto": Reader(_dump, protos, TEXT, 50),
        "ge-json": Reader(_dump, compiled, JSON, 50),
        "ge-onnx": Reader(_dump, pbtxts, TEXT, 50),
        "kernel-details": Reader(profile_of(article), [details], TABLE),
        "op-summary": Reader(_inspect, [summary, details], TABLE),
        "ascend-trace": Reader(profile_of(article), [seeds.ascend_trace()], JSON),
        "torch-trace": Reader(profile_of(calls), seeds.torch_traces(), JSON),
        "any-trace": Reader(_inspect, traces, JSON),
        "nsight": Reader(_inspect, [NSIGHT], TABLE),
        "execution-trace": Reader(
            lambda path: graph(path, profile=folder / "cuda.json"), seeds.execution_trace(), JSON
        ),
        "trace-as-graph": Reader(lambda path: graph(path, hardware=chip), seeds.torch_traces()[:2], JSON),
        "measured": Reader(lambda path: load_drift(playback, path), [seeds.own_trace(in_order)], JSON),
        "op-table": Reader(graph, [OPS, *_files(EXAMPLES, "ops.csv")], TABLE),
        "durations": Reader(
            lambda path: read_durations(read_bytes(path), str(path), article.index),
            [b"name,duration_us\nA,1.5\nB,2 ms\nC,3\n"],
            TABLE,
        ),
        "bandwidths": Reader(links, BANDWIDTHS, TABLE),
        "dot": Reader(graph, [DOT], TEXT),
        "graphml": Reader(graph, [graphml], TEXT),
        "node-link": Reader(graph, [node_link], JSON),
        "pt2": Reader(graph, [seeds.archive()], [in_members]),
        "config": Reader(lambda path: import_source(read_bytes(path), str(path)), [json.dumps(CONFIG).encode()], JSON),
        "config-model": Reader(_model, [json.dumps(CONFIG).encode()], JSON, 10),
        "npz": Reader(read_inputs, [seeds.arrays()], [in_members]),
        "measure-line": Reader(
            lambda path: read_times(path.read_bytes().decode(errors="replace")),
            [b"latency: 812.5 us", b"[1.5, 2, 2.5e0 ms]"],
            [in_tokens],
        ),
    }
