"""DuckDB's recipes."""

from benchmarks.files.peers.with_duckdb import connect


def write(query, task, group_rows=None):
    groups = f", ROW_GROUP_SIZE {group_rows}" if group_rows else ""
    connection = connect()
    connection.execute(f"CREATE VIEW source AS FROM read_parquet({task.files})")
    connection.execute(f"COPY ({query}) TO $output (FORMAT parquet{groups})", {"output": task.output})


def csv(task, recipe):
    connect().execute(f"COPY (FROM read_csv({task.files})) TO $output (FORMAT parquet)", {"output": task.output})


def shuffle(task, recipe):
    write("FROM source ORDER BY random()", task, task.group_rows * (recipe == "small-groups"))


def group(task, recipe):
    names = ("item", "rating", "time")
    if recipe == "ordered-lists":
        lists = ", ".join(f"list({name} ORDER BY time) AS {name}" for name in names)
        query = f"SELECT user, {lists} FROM source GROUP BY user ORDER BY user"
    else:
        lists = ", ".join(f"list({name}) AS {name}" for name in names)
        picked = ", ".join(f"list_select({name}, places) AS {name}" for name in names)
        grouped = f"SELECT *, list_grade_up(time) AS places FROM (SELECT user, {lists} FROM source GROUP BY user)"
        query = f"SELECT user, {picked} FROM ({grouped}) ORDER BY user"
    write(query, task, 10_000)


def dedup(task, recipe):
    """`hash` trusts 64 bits."""
    key = "ON (hash(input_ids))" if recipe == "hash" else ""
    write(f"SELECT DISTINCT {key} input_ids FROM source", task, task.group_rows)
