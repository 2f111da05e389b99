"""Chooses what executes a plan: the device's streams, threads, or processes."""

from streamplan.models.errors import InputError, listing
from streamplan.models.plan import Plan
from streamplan.running.backend import Model, RunnerFactory
from streamplan.running.processes import on_processes
from streamplan.running.threads import StepTiming, ThreadRunner
from streamplan.running.wiring import DeviceProgram, Wiring


def planned(model: Model, plan: Plan, step_timings: list[StepTiming] | None = None) -> RunnerFactory:
    """Run the plan on the device's own streams, or on a CPU with a thread a stream and a process a device.

    On a CPU, each run adds the times of its steps to `step_timings`.
    """
    require_no_core_limits(plan)
    if (open_runner := model.on_streams(plan)) is not None:
        return open_runner
    wiring = Wiring(model, plan)
    if len(wiring.programs) > 1:
        ops_on = {d: [op for s in plan.streams if s.device == d for op in s.ops] for d in wiring.programs}
        model.require_separable(ops_on)
        return lambda: on_processes(model, wiring, step_timings)
    program = next(iter(wiring.programs.values()), DeviceProgram())
    return lambda: ThreadRunner(model, program, step_timings=step_timings)


def require_no_core_limits(plan: Plan) -> None:
    if plan.core_limits:
        raise InputError(
            f"the plan limits the cores of {listing(list(plan.core_limits), most=4)}, which a run cannot obey; "
            "make one with `streamplan solve --for run`"
        )
