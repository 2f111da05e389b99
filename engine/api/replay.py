"""`replay`, which checks the simulator against a recording."""

from streamplan.analysis.replay import Replay, replay_step
from streamplan.loading.recordings import recorded_steps
from streamplan.loading.sources import FilePath, load_hardware
from streamplan.models.hardware import Hardware
from streamplan.system.collector import collector_relaxed


def replay(trace: FilePath, hardware: Hardware | FilePath | None = None) -> Replay:
    """Rebuild each step of a trace or a profile as a graph and a plan, simulate it, and compare it with the recording.

    The hardware is by default the preset of the recording's chip.
    """
    chosen = None if hardware is None else load_hardware(hardware)
    with collector_relaxed():
        return Replay([replay_step(rank, step) for rank, step in recorded_steps(trace, chosen)])
