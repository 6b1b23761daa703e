"""The data model: column types, columns of values plus offsets, and chunks of rows."""
