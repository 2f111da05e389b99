"""`formulate`, which hands out the CP-SAT or MILP model of a request."""

from typing import Unpack

from streamplan.api.options import Options, request_of, supported_by_target
from streamplan.driver.formulation import Formulation
from streamplan.loading.input_files import input_files
from streamplan.loading.recall import load_for
from streamplan.loading.sources import FilePath
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.system.outputs import Outputs


def formulate(
    graph: Graph | FilePath, hardware: Hardware | FilePath | None = None, **options: Unpack[Options]
) -> Formulation:
    """Build the model, to write it out or add constraints. The options are `solve`'s; `method` is cpsat or milp."""
    outputs = Outputs(input_files(graph, hardware=hardware))
    loaded, hardware = load_for([], graph, {"hardware": hardware})
    options.setdefault("method", "cpsat")
    return Formulation(loaded, hardware, supported_by_target(request_of(options), hardware, options), outputs)
