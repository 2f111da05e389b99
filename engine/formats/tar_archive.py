"""Lets a tar archive, gzipped or not, be read as the folder that it holds."""

import os
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from streamplan.formats.content import opened, read_head, unpacked
from streamplan.models import limits
from streamplan.models.errors import InputError
from streamplan.models.values import show_bytes

MAX_MEMBERS = 100_000


def is_tar(path: str | os.PathLike[str]) -> bool:
    return os.path.isfile(path) and read_head(path)[257:263] in (b"ustar\0", b"ustar ")


@contextmanager
def as_folder(path: Path) -> Iterator[Path]:
    """Unpack an archive's plain files into a temporary folder, and yield that. Any other path is yielded as it is.

    An error that names a file of the folder names it within the archive instead.
    """
    if not is_tar(path):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="streamplan-") as folder:
        try:
            _unpack(path, Path(folder))
        except tarfile.TarError:
            raise InputError(f"{path}: the archive is truncated or damaged; save or copy it again") from None
        try:
            yield Path(folder)
        except InputError as error:
            raise InputError(str(error).replace(folder, str(path))) from None


def _unpack(path: Path, folder: Path) -> None:
    most = max(limits.MAX_ANY_RATIO_BYTES, limits.MAX_PACKING_RATIO * path.stat().st_size)
    most, size = min(most, limits.MAX_STREAMED_BYTES), 0
    with opened(path) as raw, tarfile.open(fileobj=unpacked(raw), mode="r|") as archive:
        for count, member in enumerate(archive):
            if (size := size + member.size) > most or count >= MAX_MEMBERS:
                raise InputError(
                    f"{path}: it holds over {show_bytes(most)} or {MAX_MEMBERS} files, the limit; unpack it"
                )
            parts = [part for part in PurePosixPath(member.name).parts if part.strip("/.")]
            if member.isfile() and parts and (content := archive.extractfile(member)):
                (target := folder.joinpath(*parts)).parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as copy:
                    shutil.copyfileobj(content, copy)
