"""Gradients of a chain that is called on PyTorch's tensors."""
