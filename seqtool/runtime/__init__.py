"""Threads and memory, shared by readers, stages and writers."""
