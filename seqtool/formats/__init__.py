"""Reading and writing files. `inputs`, `outputs` and `commit` are the ways in; this module stays light for --help."""

FORMAT_NAMES: tuple[str, ...] = ("parquet", "arrow", "npy", "npz", "jsonl", "bin", "megatron", "llmc", "hf")
COMPRESSIONS: tuple[str, ...] = ("snappy", "zstd", "lz4", "gzip", "none")
