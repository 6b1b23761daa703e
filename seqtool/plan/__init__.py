"""From verbs and a schema to checked, fused stages, before any row is read."""
