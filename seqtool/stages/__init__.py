"""What a plan runs. A stage takes the columns of a chunk through the primitives, and words their faults."""
