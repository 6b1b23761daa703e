"""JSON Lines in and out, and JSON arrays of objects in."""
