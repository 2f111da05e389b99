"""The `feeds` kind of pipeline: finds how many video feeds a card holds, and tests it under jitter and overload."""
