"""`inspect`, which summarises a profile without its graph."""

from collections.abc import Callable

from streamplan.analysis.inspection import Inspection, inspect_tasks
from streamplan.loading.measured import chip_preset
from streamplan.loading.sources import FilePath, load_hardware
from streamplan.models.hardware import Hardware
from streamplan.profiles.device.files import read_tasks


def inspect(
    profile: FilePath, hardware: Hardware | FilePath | None = None, *, progress: Callable[[float], None] | None = None
) -> Inspection:
    """Say where a profile's time goes, and the most that streams could win. `progress` gets the share that is read."""
    chosen = None if hardware is None else load_hardware(hardware)
    tasks = read_tasks(profile, progress)
    return inspect_tasks(tasks, chosen or chip_preset(tasks.chip))
