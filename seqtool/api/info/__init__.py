"""What an input holds, found in one pass: the facts behind `seqtool info`."""
