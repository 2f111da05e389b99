"""A plan as a way to run a model."""

from streamplan.models.errors import InputError, listing
from streamplan.models.plan import Plan
from streamplan.running.backend import Model, OpMode, completed
from streamplan.running.processes import on_processes
from streamplan.running.threads import Stamp, Threads
from streamplan.running.wiring import Program, Wiring


def planned(model: Model, plan: Plan, stamps: list[Stamp] | None = None) -> OpMode:
    """On the device's own streams; on a CPU, with one thread a stream and, for several devices, one process each.

    On a CPU, each run adds the times of its steps to `stamps`.
    """
    model = completed(model)
    require_no_core_limits(plan)
    if (way := model.on_streams(plan)) is not None:
        return way
    wiring = Wiring(model, plan)
    if len(wiring.programs) > 1:
        ops_on = {d: [op for s in plan.streams if s.device == d for op in s.ops] for d in wiring.programs}
        model.require_separable(ops_on)
        return lambda: on_processes(model, wiring, stamps)
    program = next(iter(wiring.programs.values()), Program())
    return lambda: Threads(model, program, stamps=stamps)


def require_no_core_limits(plan: Plan) -> None:
    if plan.core_limits:
        raise InputError(
            f"the plan limits the cores of {listing(list(plan.core_limits), most=4)}, which a run cannot obey; "
            "make one with `streamplan solve --for run`"
        )
