"""What a folder holds, to compare before and after a command."""

import os
from pathlib import Path


def snapshot(folder="."):
    """Each file's bytes, each link's target, and None for each folder, by relative path."""
    paths = (Path(top, name) for top, folders, files in os.walk(folder) for name in (*folders, *files))
    return {
        path.relative_to(folder).as_posix(): (
            path.readlink() if path.is_symlink() else None if path.is_dir() else path.read_bytes()
        )
        for path in paths
    }


def refused(cli, *words):
    """The message of a command that ends with exit status 2, having changed nothing in the working folder."""
    before, done = snapshot(), cli(*words)
    assert done.exit_code == 2, done.output
    assert snapshot() == before
    return done.stderr.splitlines()[-1]
