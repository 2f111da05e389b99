"""Plans streams, order, modes and events on one device with a MILP solver."""
