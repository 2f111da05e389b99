"""The one table of what ops do: their FLOPs, the bytes that they touch, their pool, and how they may be split.

`families` has the rows, and `names` the row of each simple op. The other modules count a row's work from tensors.
Readers map their format's spellings onto these, and count nothing themselves.
"""
