"""The Loader beside its peers."""
