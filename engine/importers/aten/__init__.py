"""Maps PyTorch's ATen operators onto the table of ops. It needs neither torch nor the shapes of results."""
