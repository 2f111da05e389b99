"""Compresses transfers, with an encode op on the sender and a decode op on each receiver."""
