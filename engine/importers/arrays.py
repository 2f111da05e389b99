"""Reads NumPy's `.npz` archives. Nothing is unpickled."""

import io
import zipfile
from typing import Any

import numpy as np

from streamplan.importers.archives import DAMAGE, DAMAGED, member
from streamplan.models.errors import InputError
from streamplan.models.limits import MAX_UNPACKED_BYTES, within

_SAVE = "save them with numpy.savez(path, NAME=array, ...)"
_MAGIC = b"\x93NUMPY"


def read_arrays(data: bytes, where: str) -> dict[str, Any] | tuple[Any, ...]:
    """Return the arrays by name, or in order if they were saved without names."""
    if not data.startswith(b"PK"):
        what = "one array with no name" if data.startswith(_MAGIC) else "no .npz archive"
        raise InputError(f"{where}: the inputs are {what}; {_SAVE}")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
            size = sum(archive.getinfo(name).file_size for name in names)
            within(size, MAX_UNPACKED_BYTES, "bytes in its arrays", "give smaller inputs")
            arrays = {name.removesuffix(".npy"): _array(member(archive, name)) for name in names}
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    except DAMAGE:
        raise InputError(f"{where}: {DAMAGED}") from None
    except MemoryError:
        raise InputError(f"{where}: its arrays do not fit in memory; give smaller inputs") from None
    if not arrays:
        raise InputError(f"{where}: this archive is not one of NumPy arrays; {_SAVE}")
    unnamed = [f"arr_{at}" for at in range(len(arrays))]
    return tuple(arrays[name] for name in unnamed) if arrays.keys() == set(unnamed) else arrays


def _array(data: bytes) -> Any:
    if not data.startswith(_MAGIC):
        raise InputError(f"this archive is not one of NumPy arrays; {_SAVE}")
    try:
        array = np.load(io.BytesIO(data), allow_pickle=False)
    except Exception as error:  # noqa: BLE001  NumPy parses a header as Python, and lets any parser error through.
        is_pickled = "allow_pickle" in str(error) and "Header" not in str(error)
        raise InputError(
            "it holds pickled objects, which are never loaded; save plain arrays" if is_pickled else DAMAGED
        ) from None
    if array.size > len(data):  # Any number of elements of no width fit in a file.
        raise InputError(DAMAGED)
    return array.astype(array.dtype.newbyteorder("="), order="C")
