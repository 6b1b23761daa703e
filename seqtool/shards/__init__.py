"""Runs a chain from a set of files to a folder, each file as a job of its own that is safe to run twice."""
