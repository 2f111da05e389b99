"""Defines an entry of the zoo, and the dimensions that a user may set on it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from streamplan.catalog.zoo.builder import MAX_OPS
from streamplan.models.errors import InputError, listing, quote, suggestion
from streamplan.models.values import count

_RANGES = {
    "batch": (1, 65_536),
    "sequence": (1, 1_048_576),
    "layers": (1, 1000),
    "image": (32, 4096),
    "experts": (1, 1024),
    "active": (1, 1024),
    "shared": (0, 64),
    "tables": (1, 10_000),
    "rows": (1, 10**10),
    "towers": (1, 256),
    "ops": (1, MAX_OPS),
    "width": (1, MAX_OPS),
    "seed": (0, 2**63 - 1),
}
_SPELLINGS = {
    "batch": ("batch_size", "bs", "b", "n"),
    "sequence": ("seq", "seq_len", "seq_length", "sequence_length", "tokens", "context", "context_length"),
    "layers": ("num_layers", "n_layers", "n_layer", "num_hidden_layers", "depth"),
    "image": ("image_size", "img_size", "resolution"),
    "experts": ("num_experts", "n_experts", "n_routed_experts"),
    "active": ("top_k", "num_experts_per_tok"),
    "shared": ("shared_experts", "n_shared_experts"),
    "tables": ("num_tables",),
    "towers": ("num_towers", "tasks"),
    "ops": ("num_ops", "nodes"),
}


def folded(name: str) -> str:
    """Drop a name's letter case and punctuation."""
    return name.casefold().translate({ord(mark): None for mark in "-_."})


_ALIASES = {folded(spelling): dim for dim in _RANGES for spelling in (dim, *_SPELLINGS.get(dim, ()))}


@dataclass(frozen=True)
class ZooModel:
    name: str
    description: str
    build: Callable[..., None]
    """Takes a `Builder`, and each dimension as a keyword."""
    defaults: Mapping[str, int]
    aliases: tuple[str, ...] = ()

    def dims(self, given: Mapping[str, int]) -> dict[str, int]:
        """Return the default dimensions, overridden by those that the user gave."""
        chosen: dict[str, int] = {}
        for spelling, value in given.items():
            dim = _ALIASES.get(folded(str(spelling)))
            if dim is None or dim not in self.defaults:
                known = [name for own in self.defaults for name in (own, *_SPELLINGS.get(own, ())) if len(name) > 2]
                has = f"its dimensions are {listing(list(self.defaults))}"
                advice = has if dim else suggestion(str(spelling), known, has)
                raise InputError(f"it has no dimension {quote(spelling)}; {advice}")
            size = count(value, f"--dim {spelling}", *_RANGES[dim])
            if chosen.setdefault(dim, size) != size:
                raise InputError(f"--dim gives {quote(dim)} two values, {chosen[dim]} and {size}; keep one")
        return {**self.defaults, **chosen}
