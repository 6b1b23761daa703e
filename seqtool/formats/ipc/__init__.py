"""Arrow IPC files and streams, in and out."""

# How a file begins and ends, and how each message of a stream begins.
MAGIC = b"ARROW1"
CONTINUATION = b"\xff\xff\xff\xff"
