"""Gives each run a fresh copy of what runs change beside their outputs: buffers, inputs and the random generator."""

import copy
import threading
from collections.abc import Collection, Mapping

import torch


class MutableState:
    """Hands out the copies that kernels write to. An op that asks a second time marks the start of a new run."""

    def __init__(self, originals: Mapping[str, torch.Tensor], seed: int) -> None:
        self.originals, self.seed = originals, seed
        self._copies: dict[str, torch.Tensor] = {}
        self._served = set[str]()
        self._lock = threading.Lock()
        self._callers_generator: torch.Tensor | None = None

    def fresh(self) -> dict[str, torch.Tensor]:
        """Copy the originals. Tied tensors stay tied, and views of one storage stay views of one."""
        distinct = {_place(tensor): tensor for tensor in self.originals.values()}
        if len({tensor.untyped_storage().data_ptr() for tensor in distinct.values()}) < len(distinct):
            copies = copy.deepcopy(distinct)
        else:
            copies = {place: tensor.clone() for place, tensor in distinct.items()}
        return {name: copies[_place(tensor)] for name, tensor in self.originals.items()}

    def copies_for(self, ops: Collection[str]) -> Mapping[str, torch.Tensor]:
        with self._lock:
            if not self._copies or not self._served.isdisjoint(ops):
                self._copies, self._served = self.fresh(), set()
            self._served.update(ops)
            return self._copies

    def seed_generator(self) -> None:
        if self._callers_generator is None:
            self._callers_generator = torch.get_rng_state()
        torch.default_generator.manual_seed(self.seed)

    def restore_generator(self) -> None:
        if self._callers_generator is not None:
            torch.set_rng_state(self._callers_generator)
        self._callers_generator = None


def _place(tensor: torch.Tensor) -> tuple[object, ...]:
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype
