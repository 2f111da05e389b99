"""A stand-in for `torch.cuda` and `torch.npu` that runs on the CPU and keeps vector clocks.

It sees each kernel's reads and writes by storage, and knows nothing of plans. `faults` lists what a device could get
wrong: an access that is not ordered after a conflicting one, memory that is handed out again too soon, and a stream
that is left running.
"""

import weakref
from collections import Counter
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest import mock

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode


def tensors(values):
    return [value for value in pytree.tree_leaves(values) if isinstance(value, torch.Tensor)]


class Stream:
    def __init__(self):
        self.clock, self.limit = Counter(), {"cube_core_num": 24, "vector_core_num": 48}

    def record_event(self):
        return self.clock.copy()

    def wait_event(self, event):
        self.clock |= event

    def wait_stream(self, other):
        self.wait_event(other.record_event())

    def has_seen(self, stream, tick):
        return self.clock[stream] >= tick


@dataclass
class Block:
    owner: Stream | None
    """None if it is older than the recording."""
    write: dict = field(default_factory=dict)
    reads: dict = field(default_factory=dict)
    told_of: set = field(default_factory=set)


@dataclass
class Kernel:
    name: str
    stream: Stream
    clock: Counter
    limit: tuple

    def follows(self, other):
        return self.clock[other.stream] >= other.clock[other.stream]


class Graph:
    """Replays the captured kernels on the captured memory."""

    def __init__(self):
        self.calls = []

    def replay(self):
        for function, args, kwargs, result in self.calls:
            for old, new in zip(tensors(result), tensors(function(*args, **kwargs)), strict=True):
                old.copy_(new)


class Cuda:
    CUDAGraph = Graph

    def __init__(self):
        self.streams, self.kernels, self.faults, self.blocks = [], [], [], {}
        self.current = self.default = self.Stream()
        self.capturing = None

    def Stream(self, device=None):
        self.streams.append(Stream())
        return self.streams[-1]

    def current_stream(self, device=None):
        return self.current

    def set_stream(self, stream):
        self.current = stream

    @contextmanager
    def stream(self, stream):
        before, self.current = self.current, stream
        try:
            yield
        finally:
            self.current = before

    @contextmanager
    def graph(self, graph, stream):
        for other in self.streams:  # The real one synchronises the device.
            stream.wait_stream(other)
        stream.clock[stream] += 1
        self.capturing = graph, stream, stream.clock[stream]
        try:
            with self.stream(stream):
                yield
        finally:
            self.capturing = None
        self._check_joined(stream)

    @contextmanager
    def recording(self):
        def record_stream(tensor, stream):
            self._block(tensor, None).told_of.add(stream)

        with mock.patch.object(torch.Tensor, "record_stream", record_stream), _Watcher(self):
            try:
                yield self
            finally:
                self._check_joined(self.default)

    def launch(self, function, args, kwargs, result):
        stream, name = self.current, str(function)
        stream.clock[stream] += 1
        self.kernels.append(Kernel(name, stream, stream.clock.copy(), tuple(stream.limit.values())))
        if self.capturing:
            graph, origin, tick = self.capturing
            graph.calls.append((function, args, kwargs, result))
            if not stream.has_seen(origin, tick):
                self.faults.append(f"not forked: {name}")
        declared = function._schema.arguments if hasattr(function, "_schema") else ()
        given = dict(zip((argument.name for argument in declared), args, strict=False)) | kwargs
        written = [given.get(one.name) for one in declared if one.alias_info and one.alias_info.is_write]
        for block in (self._block(tensor, None) for tensor in tensors([args, kwargs])):
            self._check_order(block.write, f"read before write: {name}")
            block.reads[stream] = stream.clock[stream]
        for block in (self._block(tensor, stream) for tensor in tensors([written, result])):
            self._check_order(block.reads, f"write before read: {name}")
            block.write = {stream: stream.clock[stream]}

    def _check_order(self, accesses, fault):
        if not all(self.current.has_seen(*access) for access in accesses.items()):
            self.faults.append(fault)

    def _check_joined(self, origin):
        if not all(origin.has_seen(stream, stream.clock[stream]) for stream in self.streams):
            self.faults.append("not joined")

    def _block(self, tensor, owner):
        storage = tensor.untyped_storage()
        if storage._cdata not in self.blocks:
            self.blocks[storage._cdata] = Block(owner)
            weakref.finalize(storage, self._free, storage._cdata)
        return self.blocks[storage._cdata]

    def _free(self, key):
        """A caching allocator may give the block to its owner's very next kernel, once the streams that it was told of
        have done what they have been given by now."""
        block = self.blocks.pop(key)
        uses = [*block.reads.items(), *block.write.items()]
        if block.owner and not all(any(one.has_seen(*use) for one in (block.owner, *block.told_of)) for use in uses):
            self.faults.append("freed in use")


class Npu(Cuda):
    NPUGraph = Graph

    def get_stream_limit(self, stream):
        return dict(stream.limit)

    def set_stream_limit(self, stream, cube_num=-1, vector_num=-1):
        assert 0 < cube_num <= 24 and 0 < vector_num <= 48
        stream.limit = {"cube_core_num": cube_num, "vector_core_num": vector_num}


class Timed(Cuda):
    """Its clock charges 2 us for a kernel and 3 us for an event."""

    def __init__(self):
        super().__init__()
        self.name, self.now_us, self.synchronised = "NVIDIA H100 80GB HBM3", 0, 0

    def device(self, device):
        return nullcontext()

    def get_device_name(self, device):
        return self.name

    def synchronize(self, device):
        self.synchronised += 1
        for stream in self.streams:
            for other in self.streams:
                stream.wait_stream(other)

    def CUDAGraph(self):
        graph, first = Cuda.CUDAGraph(), len(self.kernels)
        run = graph.replay

        def replay():
            self.now_us += 5 + longest_us(self.kernels[first : first + len(graph.calls)])
            run()

        graph.replay = replay
        return graph

    def Event(self, enable_timing):
        event = SimpleNamespace(elapsed_time=lambda end: (end.at_us - event.at_us) / 1000)
        event.record = lambda: setattr(event, "at_us", self.now_us)
        return event


def longest_us(kernels):
    ends = []
    for at, kernel in enumerate(kernels):
        earlier = ((kernels[one], ends[one]) for one in range(max(0, at - 4), at) if kernel.follows(kernels[one]))
        ends.append(2 + max((end + 3 * (one.stream is not kernel.stream) for one, end in earlier), default=0))
    return max(ends, default=0)


class _Watcher(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, device):
        super().__init__()
        self.device = device

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if not is_view(function) and tensors([args, result]):
            self.device.launch(function, args, kwargs or {}, result)
        return result


def is_view(function):
    """It touches no data."""
    undeclared = torch.ops.aten._unsafe_view.default, torch.ops.aten._assert_tensor_metadata.default
    return getattr(function, "is_view", False) or function in undeclared
