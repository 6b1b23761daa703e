"""The steps over the whole dataset, beside Polars and DuckDB: python -m benchmarks.datasets --help"""
