"""Plans streams, events and core limits for static neural-network graphs.

    plan = streamplan.solve(streamplan.load_graph("model.onnx", profile="profile.json"))

Only the names in `__all__` are public, and `__init__.pyi` lists them. Each is imported on its first use, so that a
program loads only what it needs.
"""

import lazy_loader

_public, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name != "__version__":
        return _public(name)
    from importlib import metadata  # It is slow to import.

    return metadata.version("streamplan")
