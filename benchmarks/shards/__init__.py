"""What a folder of shards costs beside the same data in one file."""
