"""CSV, TSV and their kin, as inputs."""
