"""A `Model` of NumPy ops over any graph. Each op's result depends on its name and on each of its inputs, in order."""

import contextlib
import os
import time
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
from random_plans import random_case

from streamplan.formats.graph_json import graph_from_json
from streamplan.formats.hardware_json import hardware_from_json
from streamplan.formats.plan_json import plan_from_json
from streamplan.models.checker import check_plan
from streamplan.models.graph import Edge, Graph
from streamplan.models.op import Op
from streamplan.running.backend import SEQUENTIAL, Model, RunError, Signature


def toy_graph(*edges, alone=""):
    """Ops are letters: toy_graph("ab", "ac")."""
    names = sorted({*"".join(edges), *alone})
    return Graph([Op(name, 1000) for name in names], [Edge(a, b, 32, a) for a, b in edges], name="toy")


class ToyModel(Model):
    """`hooks` maps an op to a function that is called before it runs."""

    name, device = "toy", "cpu"

    def __init__(self, graph, size=4, hooks=None):
        self._graph, self._size, self.hooks = graph, size, hooks or {}
        self.reads = {op.name: [e.source for e in graph.edges if e.target == op.name] or ["<x>"] for op in graph.ops}

    def graph(self):
        return self._graph

    def profile(self, repeats):
        return self._graph

    def inputs(self):
        return {"<x>": np.arange(self._size, dtype=np.uint64)}

    def output_names(self):
        read = {edge.source for edge in self._graph.edges}
        return [name for name in self.reads if name not in read]

    def compute(self, op, tensors):
        result = np.full(self._size, zlib.crc32(op.encode()), np.uint64)
        for name in self.reads[op]:
            result = result * np.uint64(31) + tensors[name]
        return result

    def reference(self):
        tensors = self.inputs()
        for name in (self._graph.ops[at].name for at in self._graph.order):
            tensors[name] = self.compute(name, tensors)
        return {name: tensors[name] for name in self.output_names()}

    def baselines(self, cores):
        return dict.fromkeys([SEQUENTIAL, f"{cores} threads"], lambda: contextlib.nullcontext(self.reference))

    def signatures(self, segments):
        taken = [sorted({name for op in ops for name in self.reads[op]} - set(ops)) for ops in segments]
        wanted = {*self.output_names(), *(name for names in taken for name in names)}
        return [
            Signature(tuple(names), tuple(op for op in ops if op in wanted))
            for ops, names in zip(segments, taken, strict=True)
        ]

    def kernel(self, ops, signature):
        def call(given):
            tensors = dict(zip(signature.inputs, given, strict=True))
            for op in ops:
                if op in self.hooks:
                    self.hooks[op]()
                tensors[op] = self.compute(op, tensors)
            return [tensors[name] for name in signature.outputs]

        return call


def fail():
    raise RunError('op "b" failed: out of luck')


def die(number):
    os.kill(os.getpid(), number)


def leave():
    os.write(2, b"last words\n")
    os._exit(3)


def announce_and_stall(path):
    Path(path).touch()
    time.sleep(600)


def log(path, word):
    with Path(path).open("a") as file:
        file.write(f"{word} {os.getpid()}\n")


def valid_cases(seeds):
    """(graph, plan) for those of the seeds that give a valid plan."""
    for seed in range(seeds):
        graph, hardware, plan, _ = random_case(seed, most_ops=14, broken=False)
        graph, hardware = graph_from_json(graph, "graph"), hardware_from_json(hardware, "hardware")
        plan = plan_from_json(plan, "plan")
        if check_plan(graph, hardware, plan):
            yield graph, replace(plan, core_limits={}, hardware=hardware)


def same(got, expected):
    return got.keys() == expected.keys() and all(np.array_equal(got[name], expected[name]) for name in expected)
