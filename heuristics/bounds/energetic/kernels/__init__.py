"""The compiled loops of the energetic bound."""
