"""Where bytes are kept: local files, pipes and buckets, and the commit that publishes new ones."""
