"""The Python interface: chains on files, arrays and tables, batches for training, and `info`."""
