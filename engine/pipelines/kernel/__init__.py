"""The `kernel` kind of pipeline: finds the tile sizes and buffer depths of a tiled kernel on one chip."""
