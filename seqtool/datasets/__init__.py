"""Many files as one table: listing them, merging their schemas, and planning an output."""
