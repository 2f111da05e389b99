"""Runs an FX graph by a plan on the CPU, with a thread for each stream. ATen's kernels release the GIL."""

import os
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import torch
from torch import fx

from streamplan.exporters.pytorch.streams import Launch, StreamRunner, call_node

MAX_THREADS = 32


class _Helpers(threading.local):
    """The threads for one caller's side streams. They wait for each other, so two callers cannot share them."""

    process = 0

    def pool(self) -> ThreadPoolExecutor:
        if self.process != os.getpid():  # A forked child has none of its parent's threads.
            self.process, self._pool = os.getpid(), ThreadPoolExecutor(MAX_THREADS, "streamplan stream")
        return self._pool


_HELPERS = _Helpers()


class ThreadRunner:
    """The plan's first stream is the calling thread. The others have ended when a call returns or raises."""

    def __init__(self, module: fx.GraphModule, plan: Mapping[str, Any], nodes: Sequence[fx.Node]) -> None:
        self._graph = StreamRunner(module, plan, nodes)
        launches = list(enumerate(self._graph.launches))
        self._streams = [[one for one in launches if one[1].stream == at] for at in range(plan["streams"])]
        self._readers = Counter({node: len(node.users) for node in module.graph.nodes})

    def run(self, inputs: Sequence[object]) -> Sequence[Any]:
        call = _Call(self._graph.start(inputs), self._readers.copy(), self._graph.launches)
        sides = []
        try:
            for launches in self._streams[1:]:
                sides.append(_HELPERS.pool().submit(call.follow, launches))
            call.follow(self._streams[0])
        except BaseException:
            call.stop()
            raise
        finally:
            wait(sides)
        for side in sides:
            side.result()
        return self._graph.results(call.values)


class _Call:
    """What the threads of one call share."""

    def __init__(self, values: dict[fx.Node, Any], readers: Counter[fx.Node], launches: Sequence[Launch]) -> None:
        self.values, self._readers, self._lock = values, readers, threading.Lock()
        self._events = {at: threading.Event() for at, launch in enumerate(launches) if launch.records}
        self._is_stopped = False
        # Gradient, inference and autocast modes belong to a thread. Only the first two can be on here.
        self._is_inference = torch.is_inference_mode_enabled()

    def follow(self, launches: Sequence[tuple[int, Launch]]) -> None:
        try:
            with torch.inference_mode(self._is_inference), torch.no_grad():
                for at, launch in launches:
                    for earlier in launch.waits:
                        self._events[earlier].wait()
                    if self._is_stopped:
                        return
                    for node in launch.nodes:
                        self._compute(node)
                    if launch.records:
                        self._events[at].set()
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        """Wake the threads that wait, and have all of them end."""
        self._is_stopped = True
        for event in self._events.values():
            event.set()

    def _compute(self, node: fx.Node) -> None:
        """Run the node, and free each value that it is the last to read, on whichever thread that is."""
        self.values[node] = call_node(node, self.values)
        with self._lock:
            self._readers.subtract(node.all_input_nodes)
            for value in (*node.all_input_nodes, node):
                if not self._readers[value]:
                    del self.values[value]
