"""Lower bounds that reason about crowding and events. They cost up to the square of a piece's size."""

from streamplan.heuristics.bounds.energetic.ledger import ledger_of, prove

__all__ = ["ledger_of", "prove"]
