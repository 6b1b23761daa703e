"""Where kernels run: memory, copies and launches, with no knowledge of what the kernels do."""
