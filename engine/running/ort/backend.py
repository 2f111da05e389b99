"""An ONNX model, run on the CPU by ONNX Runtime."""

import os
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from onnx import ModelProto, helper
from onnxruntime import SessionOptions

from streamplan.catalog.presets import preset
from streamplan.costs.roofline import price
from streamplan.importers.onnx_model.external import check_weights, external_tensors, gather_weights
from streamplan.importers.onnx_model.model import parse
from streamplan.importers.onnx_model.split import WEIGHTS_NEED_NOT_BE_INPUTS, Splitter, open_splitter
from streamplan.models.errors import InputError, StreamplanWarning
from streamplan.models.graph import Graph
from streamplan.running.backend import SEQUENTIAL, Kernel, Model, Runner, RunnerFactory, Signature, Tensors
from streamplan.running.ort import sessions
from streamplan.running.ort.inputs import example_inputs
from streamplan.running.ort.profile import profiled_graph
from streamplan.running.ort.segments import SegmentSessions
from streamplan.running.scratch import full_disk_reported
from streamplan.system.outputs import Outputs, Ownership


class OnnxModel(Model):
    """A model file with its inputs. Those that `inputs` leaves out are seeded, at the sizes in `dims`.

    With `optimise`, the ops are those of the graph that ONNX Runtime makes of it for this CPU and these input shapes.
    `save` writes that graph; its inputs have no open dimensions.
    """

    device = "cpu"

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        dims: Mapping[str, int] | None = None,
        inputs: Mapping[str, object] | None = None,
        seed: int = 0,
        optimise: bool = False,
    ) -> None:
        plain = open_splitter(path)
        self.name = Path(path).name.removesuffix(".gz").removesuffix(".onnx")
        self._path, self._where = Path(path).absolute(), os.fspath(path)
        self._files = (self._path, *plain.weight_files)
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        try:
            self._inputs, sizes = example_inputs(plain.source, dims or {}, inputs or {}, seed)
        except InputError as error:
            raise InputError(f"{self._where}: {error}") from None
        self._dims = {} if optimise else sizes
        planned = self._optimised(plain) if optimise else plain
        self._segments = SegmentSessions(planned, self._inputs, "ENABLE_BASIC" if optimise else "ENABLE_ALL")

    def __getstate__(self) -> dict[str, object]:
        """Pickle all but the scratch folder. A copy reads the original's optimised weights, so that must outlive it."""
        return {**vars(self), "_scratch": None}

    def graph(self) -> Graph:
        hardware = preset("cpu")
        try:
            with warnings.catch_warnings(action="ignore", category=StreamplanWarning):
                graph = price(self._segments.splitter.source.graph(self._dims, None), hardware)
        except InputError:  # Some shapes are known only by running it.
            return self.profile(1)
        return Graph(graph.ops, graph.edges, graph.name, hardware)

    def profile(self, repeats: int) -> Graph:
        return profiled_graph(self._segments, self._inputs, self._dims, repeats)

    def inputs(self) -> Tensors:
        return self._inputs

    def output_names(self) -> Sequence[str]:
        return self._segments.splitter.outputs

    def reference(self) -> Tensors:
        plain = open_splitter(self._path)
        session = sessions.open_session(_loadable(plain), plain.folder, sessions.options(), self._where)
        return sessions.run_once(session, self._inputs, plain.outputs)

    def baselines(self, cores: int) -> Mapping[str, RunnerFactory]:
        settings: dict[str, Callable[[], SessionOptions]] = {SEQUENTIAL: sessions.options}
        if cores > 1:
            settings["intra-op"] = partial(sessions.options, threads=cores)
            settings["parallel"] = partial(sessions.parallel_options, cores)
        return {name: partial(self._whole, options) for name, options in settings.items()}

    def signatures(self, segments: Sequence[Sequence[str]]) -> Sequence[Signature]:
        return self._segments.signatures(segments)

    def kernel(self, ops: Sequence[str], signature: Signature) -> Kernel:
        return self._segments.kernel(ops, signature)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model that is planned. External weights go beside it, into `NAME.data`."""
        outputs, files = Outputs(self._files), {}
        outputs.name(path)
        planned, model = self._segments.splitter, ModelProto()
        model.CopyFrom(planned.source.proto)
        if external_tensors(model):
            weights = f"{os.fspath(path)}.data"
            files[weights] = b"".join(gather_weights(model, planned.folder, Path(weights).name))
            outputs.claim(weights, Ownership(lambda _: False, "move it, or choose another name"), files[weights])
        outputs.write(files | {os.fspath(path): model.SerializeToString()})

    @contextmanager
    def _whole(self, options: Callable[[], SessionOptions]) -> Iterator[Runner]:
        plain = open_splitter(self._path)
        session = sessions.open_session(self._specialised(plain), plain.folder, options(), self._where)
        outputs, tensors = plain.outputs, list(self._inputs.values())
        del plain
        call = sessions.caller(session, list(self._inputs), outputs)
        yield lambda: dict(zip(outputs, call(tensors), strict=True))

    def _specialised(self, plain: Splitter) -> ModelProto:
        """Copy the model with what segments know too: the inputs' shapes, and that no weight is overridden."""
        model = _loadable(plain)
        model.ir_version = max(model.ir_version, WEIGHTS_NEED_NOT_BE_INPUTS)
        del model.graph.input[:]
        model.graph.input.extend(plain.source.inputs)
        for value in model.graph.input:
            if value.type.HasField("tensor_type"):
                shape = np.asarray(self._inputs[value.name]).shape
                value.type.CopyFrom(helper.make_tensor_type_proto(value.type.tensor_type.elem_type, shape))
        return model

    def _optimised(self, plain: Splitter) -> Splitter:
        model, scratch = self._specialised(plain), tempfile.TemporaryDirectory(prefix="streamplan-")
        options, saved = sessions.options(), Path(scratch.name, "optimised.onnx")
        options.optimized_model_filepath = str(saved)
        if has_files := bool(external_tensors(model)):
            options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
        try:
            with full_disk_reported(saved.parent):
                sessions.open_session(model, plain.folder, options, self._where)
                optimised = parse(saved.read_bytes())
                check_weights(optimised, saved.parent)
            self._scratch = scratch if has_files else None
        finally:
            if self._scratch is None:
                scratch.cleanup()
        return Splitter(optimised, self._where, saved.parent if has_files else plain.folder)


def _loadable(plain: Splitter) -> ModelProto:
    """Copy the model with nodes named as their ops: ONNX Runtime refuses a repeated name, and errors name the node."""
    model = ModelProto()
    model.CopyFrom(plain.source.proto)
    for at, flat in enumerate(plain.source.flat_nodes):
        if len(flat.path) == 1:
            model.graph.node[flat.path[0]].name = plain.names[at]
    return model
