"""Lower bounds by energetic reasoning and from event costs. Their work grows as the square of a piece's size."""
