"""One device's planning problem and its schedules, and what follows from the graph's shape alone."""
