"""Unpacks members of zip archives within a limit, whatever their headers claim."""

import zipfile
import zlib

from streamplan.models.errors import InputError

DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError, OverflowError)
"""What `zipfile` raises for a damaged archive."""
DAMAGED = "this archive is truncated or damaged; save or copy it again"


def member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Unpack a member up to its declared size, which the caller has checked.

    `zipfile` can bound only the stored and deflate methods.
    """
    info = archive.getinfo(name)
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError("this archive is damaged, or packed by a method other than deflate; give the file as saved")
    with archive.open(info) as file:
        return file.read(info.file_size + 1)  # Reading to the end checks the CRC.
