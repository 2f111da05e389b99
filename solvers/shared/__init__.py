"""What the CP-SAT and the MILP methods both use: incumbents, forbidden sets, the horizon and fault handling."""
