"""Splits ops over devices by tensor parallelism, after Shoeybi et al., "Megatron-LM" (2019)."""

from streamplan.transforms.sharding.build import shard

__all__ = ["shard"]
