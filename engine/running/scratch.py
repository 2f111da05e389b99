"""A temporary folder for a framework's files."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streamplan.models.errors import InputError

_PROBE = bytes(2**16)


@contextmanager
def scratch_folder() -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="streamplan-") as name, full_disk_reported(Path(name)):
        yield name


@contextmanager
def full_disk_reported(folder: Path) -> Iterator[None]:
    """After a failure, test whether the disk is full. ONNX Runtime cuts a file short then, and does not say why."""
    try:
        yield
    except Exception:
        try:
            for path in [*filter(Path.is_file, folder.iterdir()), folder / "probe"]:
                with path.open("ab") as file:
                    file.write(_PROBE)
        except OSError as error:
            failure = f"{folder.parent}: cannot write temporary files ({str(error.strerror or error).lower()})"
            raise InputError(f"{failure}; set TMPDIR to another folder") from None
        raise
