"""The `torchair` export: one Python file that compiles the model under stream and core-limit scopes."""

from streamplan.exporters.pytorch.data import generated, plan_data
from streamplan.exporters.request import Exported, ExportRequest

_USAGE = '''"""A stream plan for one PyTorch model, written by streamplan. It needs only torch and torchair.

    import torch_npu
    planned = load(model, example_inputs)  # or load(exported_program, config=torchair.CompilerConfig())
    outputs = planned(*inputs)
"""
'''

_ENTRY = '''def load(model: Any, example_inputs: Any = (), config: Any = None) -> ScopedModule:
    """The model, an `ExportedProgram` or a module with its example inputs, compiled by torchair under the plan."""
    return ScopedModule(model, PLAN, config, example_inputs=example_inputs)
'''


def export(request: ExportRequest) -> Exported:
    pools = request.hardware.resources_on(next((stream.device for stream in request.plan.streams if stream.ops), 0))
    data = plan_data(request.graph, request.plan) | {"cores": [pools.get("aic", 0), pools.get("aiv", 0)]}
    return generated(_USAGE, ["program", "torchair_graph", "torchair_pass"], data, _ENTRY)
