"""Arrow IPC files and streams, in and out."""
