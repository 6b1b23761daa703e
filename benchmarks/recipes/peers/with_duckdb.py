"""DuckDB's recipes."""

import numpy as np

from benchmarks.files.peers.with_duckdb import connect
from benchmarks.recipes import task as it
from benchmarks.recipes.peers import finish


def run(end, task, query):
    connection = connect()
    relation = connection.sql(f"WITH source AS (FROM read_parquet({task.files})) {query}")
    end(task, relation.to_arrow_reader(task.group_rows), finish.from_arrow)


def padded(rows, recipe, width, fill, left=False):
    if recipe != "native":
        return rows
    return f"list_concat({[fill] * width}, {rows})[-{width}:]" if left else f"list_resize({rows}, {width}, {fill})"


def megatron(task, _):
    run(finish.megatron, task, f"SELECT list_concat(input_ids, [{it.EOS}])::USMALLINT[] AS input_ids FROM source")


def finetune(task, recipe):
    joined = (
        f"SELECT list_concat(prompt, completion, [{it.EOS}])[:{it.CHAT_WIDTH}] AS ids, len(prompt) AS prompt_length"
    )
    ids = padded("ids", recipe, it.CHAT_WIDTH, it.EOS, left=True)
    run(
        finish.finetune,
        task,
        f"SELECT {ids} AS input_ids, len(ids) AS length, prompt_length FROM ({joined} FROM source)",
    )


def history(task, recipe):
    liked = f"list_transform(rating, lambda r: r >= {it.LEAST_RATING}) AS liked"
    item, time = (
        padded(f"list_where({name}, liked)[-{it.HISTORY_WIDTH}:]", recipe, it.HISTORY_WIDTH, 0, left=True)
        for name in ("item", "time")
    )
    run(finish.history, task, f"SELECT user, {item} AS item, {time} AS time FROM (SELECT *, {liked} FROM source)")


def audio(task, _):
    rolled = "list_concat(frames[len(frames) - shift + 1:], frames[:len(frames) - shift]) AS rolled"
    silence = f"{[[0] * it.BANDS] * it.MASKED_FRAMES}::FLOAT[][]"
    masked = f"list_concat(rolled[:start], {silence}, rolled[start + {it.MASKED_FRAMES} + 1:])[:len(rolled)]"
    run(finish.audio, task, f"SELECT clip, {masked} AS frames FROM (SELECT clip, start, {rolled} FROM source)")


def densify(task, _):
    run(finish.densify, task, "FROM source")


def sparsify(task, _):
    import pyarrow as pa

    array = np.load(task.files[0], mmap_mode="r")
    table = pa.table({"dense": pa.FixedSizeListArray.from_arrays(array.reshape(-1), it.DENSE_WIDTH)})
    connection = connect()
    connection.register("source", pa.Table.from_batches(table.to_batches(task.group_rows)))
    kept = "SELECT dense, list_transform(dense, lambda x: x != 0) AS kept FROM source"
    columns = f'list_where(dense, kept) AS "values", list_where(range({it.DENSE_WIDTH}), kept) AS "index"'
    connection.execute(f"COPY (SELECT {columns} FROM ({kept})) TO $output (FORMAT parquet)", {"output": task.output})


def events(task, recipe):
    # A particle that fails the cuts gets a pt of 0, so that one sort of positions serves all columns.
    passes = f"x > {it.LEAST_PT} AND abs(eta[i]) < {it.MOST_ETA}::FLOAT"
    cut = f"SELECT *, list_transform(pt, lambda x, i: if({passes}, x, 0)) AS cut FROM source"
    counted = f"SELECT *, len(list_filter(cut, lambda x: x > 0)) AS n FROM ({cut})"
    order = f"list_grade_up(cut, 'DESC')[:least(n, {it.PARTICLES})] AS top"
    ordered = f"SELECT *, {order} FROM ({counted}) WHERE n >= {it.LEAST_PARTICLES}"
    kept = (f"{padded(f'list_select({name}, top)', recipe, it.PARTICLES, 0)} AS {name}" for name in it.PARTICLE_COLUMNS)
    run(finish.events, task, f"SELECT event, list_sum(cut)::FLOAT AS ht, {', '.join(kept)} FROM ({ordered})")
