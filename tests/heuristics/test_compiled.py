from pathlib import Path

from streamplan.heuristics import compiled
from streamplan.heuristics.streams.warm_up import warm_up


def test_compiled_kernels_are_kept_on_disk():
    warm_up("free")
    assert any(Path(compiled.cache_folder()).rglob("annealer.anneal*.nbi"))


def test_an_install_that_cannot_be_written_caches_in_the_users_folder(tmp_path, monkeypatch):
    """A file stands where the folder would be, because permissions do not stop root."""
    (tmp_path / "compiled.py").touch()
    (tmp_path / "__pycache__").touch()
    monkeypatch.setattr(compiled, "__file__", str(tmp_path / "compiled.py"))
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert Path(compiled.cache_folder.__wrapped__(tmp_path)).parent == tmp_path / "cache" / "streamplan"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "__pycache__"))
    assert compiled.cache_folder.__wrapped__(tmp_path) is None


def test_a_kernel_runs_even_if_a_full_disk_keeps_it_from_being_cached(tmp_path, monkeypatch):
    from numba.core.caching import IndexDataCacheFile

    tries = []

    def refuse(*arguments):
        tries.append(arguments)
        raise OSError(28, "No space left on device")

    def double(number):
        return 2 * number

    monkeypatch.setattr(IndexDataCacheFile, "save", refuse)
    monkeypatch.setattr(compiled, "cache_folder", lambda home: str(tmp_path))
    inner = compiled.kernel(double)

    def quadruple(number):
        return inner(inner(number))

    assert compiled.kernel(quadruple)(21) == 84 and len(tries) == 2
