"""Data that is already in memory: arrays of NumPy, CuPy and PyTorch, and Arrow tables."""
