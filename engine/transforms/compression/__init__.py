"""Compresses transfers, with an encode op on the sender and a decode op on each receiver."""

from streamplan.transforms.compression.variants import compressed_variants

__all__ = ["compressed_variants"]
