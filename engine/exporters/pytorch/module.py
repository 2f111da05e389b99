"""The `torch` export: one Python file that runs the model on the streams of `torch.cuda` or `torch.npu`."""

from streamplan.exporters.pytorch.data import generated, plan_data
from streamplan.exporters.request import Exported, ExportRequest

_USAGE = '''"""A stream plan for one PyTorch model, written by streamplan. It needs only torch.

    planned = load(model, example_inputs)  # or load(exported_program), on a GPU or an NPU
    outputs = planned(*inputs)
    replayed = capture(planned, inputs)  # as a device graph, without Python between the launches
    outputs = replayed(*inputs)
"""
'''

_ENTRY = '''def load(model: Any, example_inputs: Any = (), backend: Any = None) -> PlannedModule:
    """The model, an `ExportedProgram` or a module with its example inputs, as a module that follows the plan."""
    return PlannedModule(model, PLAN, backend, example_inputs=example_inputs)
'''


def export(request: ExportRequest) -> Exported:
    return generated(_USAGE, ["program", "streams"], plan_data(request.graph, request.plan), _ENTRY)
