"""What the GPU device plugins write on nodes and read from pods."""
