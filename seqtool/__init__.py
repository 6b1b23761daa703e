"""Pad, cut, mask and reshape ragged sequences, on the GPU or the CPU."""
