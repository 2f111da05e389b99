"""`inspect`, which summarises a profile without its graph."""

from collections.abc import Callable
from dataclasses import replace

from streamplan.analysis.estimates import estimate_kernels
from streamplan.analysis.inspection import Inspection, inspect_tasks
from streamplan.loading.measured import chip_preset
from streamplan.loading.sources import FilePath, load_hardware
from streamplan.models.errors import InputError, quote, warn
from streamplan.models.hardware import Hardware
from streamplan.profiles.device.files import read_tasks
from streamplan.profiles.device.work import measured_kernels


def inspect(
    profile: FilePath,
    hardware: Hardware | FilePath | None = None,
    *,
    estimates: bool = False,
    progress: Callable[[float], None] | None = None,
) -> Inspection:
    """Say where a profile's time goes, and the most that streams could win. `progress` gets the share that is read.

    With `estimates`, each kernel also gets the duration that `solve` would estimate from its name, shapes and types.
    """
    chosen = None if hardware is None else load_hardware(hardware)
    tasks = read_tasks(profile, progress)
    chosen = chosen or chip_preset(tasks.chip)
    if not estimates:
        return inspect_tasks(tasks, chosen)
    if chosen is None:
        chip = f"names the chip {quote(tasks.chip)}, which has no preset" if tasks.chip else "does not name its chip"
        raise InputError(f"the profile {profile} {chip}; for estimates give --hardware, such as ascend-910b3")
    rows, summary = estimate_kernels(measured_kernels(profile, tasks), chosen)
    if not summary.overall.priced_share:
        warn(
            f"{profile}: it has no shapes, so no kernel has an estimate; profile again, with record_shapes=True in "
            "torch.profiler or at level 1 on Ascend"
        )
    return replace(inspect_tasks(tasks, chosen), estimates=rows, estimate_summary=summary)
