"""Splits ops over devices by tensor parallelism, after Shoeybi et al., "Megatron-LM" (2019)."""
