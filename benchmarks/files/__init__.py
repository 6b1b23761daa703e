"""The file-to-file benchmark: whole processes, side by side, with their answers compared."""
