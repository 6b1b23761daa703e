"""Arrow IPC files and streams, in and out."""

# How a file begins and ends, and how each message of a stream begins.
MAGIC = b"ARROW1"
CONTINUATION = b"\xff\xff\xff\xff"
# Arrow reads a stream that was cut between two batches as complete. With this key, ours promise an end marker.
END_MARKER_KEY = b"seqtool.end_marker"
