"""Which reader reads a profile, told by its content."""

from collections.abc import Callable

from streamplan.models.errors import InputError
from streamplan.profiles import onnx_runtime
from streamplan.profiles.profile import RuntimeProfile

# Each takes a file's bytes and its name, and returns None if the format is not its own.
READERS: tuple[Callable[[bytes, str], RuntimeProfile | None], ...] = (onnx_runtime.read,)


def read_profile(data: bytes, where: str) -> RuntimeProfile:
    for read in READERS:
        if profile := read(data, where):
            return profile
    raise InputError(f"{where}: it is not a profile; give --profile the file that ONNX Runtime's end_profiling() names")
