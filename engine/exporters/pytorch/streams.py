"""Runs an exported program on the streams and events of `torch.cuda` or `torch.npu`. Copied into generated files."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import fx
from torch.utils import _pytree as pytree

from streamplan.exporters.pytorch.program import Exportable, PlanError, PlannedProgram, producer_of
from streamplan.importers.pytorch.blocks import attribute_of, kernel_of, parts


class Launch(NamedTuple):
    name: str
    stream: int
    waits: Sequence[int]
    records: bool
    limit: Sequence[int] | None
    nodes: Sequence[fx.Node]
    """The call, and then the `getitem`s of its results."""
    borrows: Sequence[fx.Node]
    """The values of other streams that this one has not used before."""
    frees: list[fx.Node]


class PlannedModule(PlannedProgram):
    """Runs a model by a plan. Stream 0 is the calling stream; the others fork from it and rejoin it in every call.

    `exported` is an `ExportedProgram`, or a module with `example_inputs`. `backend` is `torch.cuda` or `torch.npu`;
    left out, it is the one of the device that the tensors are on.
    """

    def __init__(
        self, exported: Exportable, plan_data: Mapping[str, Any], backend: Any = None, *, example_inputs: object = ()
    ) -> None:
        super().__init__(exported, plan_data, example_inputs)
        self.backend, self._runner = backend, StreamRunner(self.flat, plan_data, self.nodes)

    def _run(self, inputs: list[Any]) -> Sequence[Any]:
        return self._runner.run(inputs, *_device_and_backend(inputs, self.backend))


class StreamRunner:
    """Launches a flat graph's calls on a plan's streams. `calls` has the node of each op."""

    def __init__(self, flat: fx.GraphModule, plan_data: Mapping[str, Any], calls: Sequence[fx.Node]) -> None:
        self._count, self._side_streams = plan_data["streams"], dict[torch.device, list[torch.Stream]]()
        nodes = list(flat.graph.nodes)
        self._placeholders, self._output = [node for node in nodes if node.op == "placeholder"], nodes[-1]
        self._bodies = {node: attribute_of(flat, node) for node in nodes if node.op == "get_attr"}
        self.launches = _launches(plan_data["ops"], calls, self._output)
        self._limited = sorted({launch.stream for launch in self.launches if launch.limit})
        aside = {node for launch in self.launches if launch.stream for node in launch.nodes}
        self._handed_over = [node for node in self._output.all_input_nodes if node in aside]

    def start(self, inputs: Sequence[object]) -> dict[fx.Node, Any]:
        """Return the values that a run begins with."""
        return {**dict(zip(self._placeholders, inputs, strict=True)), **self._bodies}

    def results(self, values: Mapping[fx.Node, Any]) -> Sequence[Any]:
        outputs: Sequence[Any] = fx.map_arg(self._output.args[0], values.__getitem__)
        return outputs

    def run(self, inputs: Sequence[object], device: torch.device, backend: Any) -> Sequence[Any]:
        if self._limited and not hasattr(backend, "set_stream_limit"):
            raise PlanError("the plan limits cores, and this runtime cannot; solve with --no-core-limits")
        origin, sides = backend.current_stream(device), self._side_streams.get(device)
        if sides is None or origin in sides:
            sides = self._side_streams[device] = _other_streams(backend, device, origin, self._count - 1)
        values = self.start(inputs)
        limits = _CoreLimits(backend, [origin, *sides], self._limited)
        with backend.stream(origin):
            if sides:
                fork = origin.record_event()
                for side in sides:
                    side.wait_event(fork)
            try:
                self._launch_all(backend, [origin, *sides], values, limits, device)
            finally:
                for side in sides:
                    origin.wait_stream(side)
                limits.restore()
        _keep_alive([values[node] for node in self._handed_over], origin, device)
        return self.results(values)

    def _launch_all(
        self,
        backend: Any,
        streams: Sequence[torch.Stream],
        values: dict[fx.Node, Any],
        limits: "_CoreLimits",
        device: torch.device,
    ) -> None:
        current, events = 0, dict[int, torch.Event]()
        for at, launch in enumerate(self.launches):
            stream = streams[launch.stream]
            if launch.stream != current:
                backend.set_stream(stream)
                current = launch.stream
            for earlier in launch.waits:
                stream.wait_event(events[earlier])
            if launch.borrows:
                _keep_alive([values[node] for node in launch.borrows], stream, device)
            limits.set(launch.stream, launch.limit)
            try:
                for node in launch.nodes:
                    values[node] = call_node(node, values)
            except Exception as error:
                if hasattr(error, "add_note"):  # Generated files also run on Python 3.10.
                    error.add_note(f"in op {launch.name!r}, on stream {launch.stream}")
                raise
            if launch.records:
                events[at] = stream.record_event()
            for node in launch.frees:
                del values[node]


def _other_streams(backend: Any, device: torch.device, origin: torch.Stream, count: int) -> list[torch.Stream]:
    """Get distinct side streams. PyTorch hands them out in turn from a pool, which may hold the calling one too."""
    drawn = (backend.Stream(device=device) for _ in range(count + 1))
    streams = list(islice((stream for stream in drawn if stream != origin), count))
    if (found := len(set(streams))) < count:
        raise PlanError(f"the plan has {count + 1} streams, and PyTorch gives only {found + 1}; solve with --for torch")
    return streams


class _CoreLimits:
    """Sets each stream's core limit between launches, and restores it at the end."""

    def __init__(self, backend: Any, streams: Sequence[torch.Stream], limited: Iterable[int]) -> None:
        found = {at: backend.get_stream_limit(streams[at]) for at in limited}
        self.backend, self.streams = backend, streams
        self.before = {at: (limit["cube_core_num"], limit["vector_core_num"]) for at, limit in found.items()}
        self.now = dict(self.before)

    def set(self, at: int, limit: Sequence[int] | None) -> None:
        if at in self.before:
            (cube, vector), (all_cube, all_vector) = limit or (0, 0), self.before[at]
            if (wanted := (cube or all_cube, vector or all_vector)) != self.now[at]:
                self.now[at] = wanted
                self.backend.set_stream_limit(self.streams[at], cube_num=wanted[0], vector_num=wanted[1])

    def restore(self) -> None:
        for at in self.before:
            self.set(at, None)


def _launches(ops: Sequence[Mapping[str, Any]], calls: Sequence[fx.Node], output: fx.Node) -> list[Launch]:
    stream_of = {call: op["stream"] for op, call in zip(ops, calls, strict=True)}
    awaited = {earlier for op in ops for earlier in op["waits"]}
    launches, borrowed, last_use = list[Launch](), set[tuple[fx.Node, int]](), dict[fx.Node, int]()
    for at, (op, call) in enumerate(zip(ops, calls, strict=True)):
        nodes, stream = [call, *parts(call)], op["stream"]
        made = [node for node in call.all_input_nodes if producer_of(node) in stream_of]
        borrows = [node for node in made if stream_of[producer_of(node)] != stream and (node, stream) not in borrowed]
        borrowed.update((node, stream) for node in borrows)
        last_use.update(dict.fromkeys([*made, *nodes], at))
        launches.append(Launch(op["name"], stream, op["waits"], at in awaited, op["limit"], nodes, borrows, []))
    for node, at in last_use.items():
        if output not in node.users:
            launches[at].frees.append(node)
    return launches


def call_node(node: fx.Node, values: Mapping[fx.Node, Any]) -> object:
    args, kwargs = fx.map_arg((node.args, node.kwargs), values.__getitem__)
    return kernel_of(node)(*args, **kwargs)


def _keep_alive(values: Sequence[object], stream: torch.Stream, device: torch.device) -> None:
    """Tell the allocator that this stream uses the values, or it would reuse their memory on their own stream.

    It is told by storage, so a view's base is covered. Inputs and weights outlive the join, and need nothing.
    """
    for value in pytree.tree_leaves(values):
        if isinstance(value, torch.Tensor) and value.device == device:
            value.record_stream(stream)


def _device_and_backend(values: Iterable[object], backend: Any) -> tuple[torch.device, Any]:
    devices = {value.device for value in values if isinstance(value, torch.Tensor)} - {torch.device("cpu")}
    if len(devices) > 1:
        raise PlanError(f"the tensors are on {' and '.join(sorted(map(str, devices)))}; move them to one device")
    device = devices.pop() if devices else torch.device("cpu")
    if backend is None and device.type in ("cpu", "meta"):
        raise PlanError("no tensor is on a GPU or an NPU; move the model and its inputs there before the export")
    return device, getattr(torch, device.type) if backend is None else backend


class Captured:
    """A device graph. Call it like the model; its outputs are overwritten by the next call, so clone what you keep."""

    def __init__(
        self,
        graph: "torch.cuda.CUDAGraph",
        inputs: object,
        outputs: Any,
        written: Sequence[int],
        module: torch.nn.Module,
    ) -> None:
        self.graph, self.outputs, self._written = graph, outputs, written
        self.inputs, self._structure = pytree.tree_flatten(inputs)
        self._module = module  # The graph has only the addresses of its weights.

    def replay(self) -> Any:
        """Run again on whatever `inputs` hold."""
        self.graph.replay()
        return self.outputs

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given, structure = pytree.tree_flatten((args, dict(sorted(kwargs.items()))))
        if structure != self._structure or list(map(_kind, given)) != list(map(_kind, self.inputs)):
            raise PlanError("the inputs differ in shape, type or number from the captured ones; capture it again")
        with torch.no_grad():
            for own, value in zip(self.inputs, given, strict=True):
                if isinstance(own, torch.Tensor) and own is not value:
                    own.copy_(value)
            self.replay()
            for at in self._written:
                given[at].copy_(self.inputs[at])
        return self.outputs


def _kind(value: object) -> object:
    return (value.shape, value.dtype) if isinstance(value, torch.Tensor) else value


def capture(
    module: torch.nn.Module,
    args: torch.Tensor | Sequence[object] = (),
    kwargs: Mapping[str, object] | None = None,
    *,
    backend: Any = None,
    warmups: int = 3,
) -> Captured:
    """Capture any module, planned or plain, as a CUDA or NPU graph. Its buffers and inputs are left as they were."""
    given = (args,) if isinstance(args, torch.Tensor) else tuple(args), dict(sorted((kwargs or {}).items()))
    with torch.inference_mode(False), torch.no_grad():
        inputs = pytree.tree_map_only(torch.Tensor, torch.clone, given)
    flat = pytree.tree_leaves(inputs)
    device, backend = _device_and_backend([*flat, *module.parameters()], backend or getattr(module, "backend", None))
    versions = {at: value._version for at, value in enumerate(flat) if isinstance(value, torch.Tensor)}
    with torch.no_grad():
        saved = [(buffer, buffer.clone()) for buffer in module.buffers()]
        saved += [(flat[at], flat[at].clone()) for at in versions]
        origin, side = backend.current_stream(device), backend.Stream(device=device)
        side.wait_stream(origin)
        try:
            with backend.stream(side):
                for _ in range(max(1, warmups)):
                    module(*inputs[0], **inputs[1])
            origin.wait_stream(side)
            written = [at for at, version in versions.items() if flat[at]._version != version]
            graph = backend.NPUGraph() if hasattr(backend, "NPUGraph") else backend.CUDAGraph()
            with backend.graph(graph, stream=side):
                outputs = module(*inputs[0], **inputs[1])
        finally:
            origin.wait_stream(side)
            for tensor, before in saved:
                tensor.copy_(before)
    return Captured(graph, inputs, outputs, written, module)
