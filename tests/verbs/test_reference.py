"""Random chains, types, lengths and chunk sizes, on each device, against the definitions in tests/reference."""

import dataclasses
import re
from random import Random

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import Phase, given, note, seed, settings
from hypothesis import strategies as st

from seqtool import Chain
from seqtool.data.from_arrow import column_type
from seqtool.data.types import Schema
from seqtool.plan.planner import Planner
from seqtool.stages.counters import Step
from seqtool.verbs import VERBS, verb_class
from tests.conftest import run_in_process
from tests.reference.nested import hollow
from tests.reference.registry import DEFINITIONS, RANDOM_OPTIONS
from tests.reference.table import Refused, random_table, row_count, same

# Every new chain is compiled, in the emulator and on the GPU.
EXAMPLES = {"cpu": 30, "emulated": 3, "cuda": 10}
# Steps that give each row's result from that row and its number alone.
ROW_BY_ROW = {
    "pad",
    "unpad",
    "slice",
    "reverse",
    "mask",
    "roll",
    "densify",
    "convert",
    "gather",
    "sparsify",
    "set",
    "cast",
}


def test_every_verb_has_a_definition():
    assert set(DEFINITIONS) == set(VERBS)


def random_chain(random, table, names):
    """The verbs, and their result, which is None if the last refuses the data. Most chains are meant to succeed."""
    verbs = []
    for name in names:
        for attempt in range(4):
            has_sequence = any(column.cell_shape is not None for column in table.values())
            if not has_sequence or (options := RANDOM_OPTIONS[name](random, table)) is None:
                continue
            verb = verb_class(name)(**options)
            try:
                table = DEFINITIONS[name](table, verb)
            except Refused:
                if attempt == 0 and random.random() < 0.25 and all(it.name != "head" for it in verbs):
                    return [*verbs, verb], None
                continue
            verbs.append(verb)
            break
    return verbs or [verb_class("convert")()], table


def is_row_by_row(verb):
    axes = getattr(verb, "axis", ()) if verb.name == "roll" else ()
    return verb.name in ROW_BY_ROW and not verb.reads_twice and axes != "flat" and all(axis > 0 for axis in axes)


def works_on_elements(verb):
    return verb.name in ("mask", "roll", "set", "cast", "gather")


def lowest_bad_row(table, verbs):
    for rows in range(1, row_count(table) + 1):
        part = {name: column._replace(rows=column.rows[:rows]) for name, column in table.items()}
        try:
            for verb in verbs:
                part = DEFINITIONS[verb.name](part, verb)
        except Refused:
            return rows - 1
    return None


def with_files(verb, folder):
    """The command line takes an array as a file."""
    for field, prefix in (("table", ""), ("at", "@")):
        if isinstance(array := getattr(verb, field, None), np.ndarray):
            np.save(path := folder / f"{verb.as_}.npy", array)
            verb = dataclasses.replace(verb, **{field: f"{prefix}{path}"})
    return verb


def written_columns(verbs, arrow):
    """Plans the chain, and returns the columns that are left at its end."""
    planner = Planner(Schema({field.name: column_type(field.type) for field in arrow.schema}, {}, {}), None)
    for number, verb in enumerate(verbs, 1):
        planner.begin(Step(number, verb.name))
        verb.plan(planner)
    return planner.visible


def leaf(kind):
    return leaf(kind.value_type) if hasattr(kind, "value_type") else kind


def check_chain(folder, device, random, names):
    """Returns the names of the verbs whose results it compared."""
    table = random_table(random)
    verbs, want = random_chain(random, table, names)
    source, target = folder / "in.arrow", folder / "out.arrow"
    target.unlink(missing_ok=True)
    arrow = pa.table({name: column.arrow() for name, column in table.items()})
    with pa.ipc.new_file(source, arrow.schema) as writer:
        writer.write_table(arrow, random.choice([7, 1000]))
    chunk_rows = random.choice([1, 2, 3, 1000, 1000]) if len(arrow) < 10 else random.choice([7, 1000])
    steps = [word for verb in verbs for word in ("then", *with_files(verb, folder).words())][1:]
    note(f"{arrow.schema}\n{len(arrow)} rows in chunks of {chunk_rows}\n{Chain(*verbs)}")
    line = [
        *steps,
        source,
        "-o",
        target,
        "--device",
        device,
        "--chunk-rows",
        chunk_rows,
        "--threads",
        random.choice([1, 3]),
    ]
    if any(verb.name == "pack" for verb in verbs):
        # Where the last step refuses the data, the columns that the chain would write are not known.
        line += ["--keep", ",".join(want or written_columns(verbs, arrow))]
    done = run_in_process(*line, status=3 if want is None else 0)

    if want is None:
        assert not target.exists()
        if len(arrow) < 30 and all(map(is_row_by_row, verbs)):
            assert int(re.search(r"row (\d+)", done.stderr)[1]) == lowest_bad_row(table, verbs), done.stderr
        return set()
    got = pa.ipc.open_file(target.read_bytes()).read_all()
    got.validate(full=True)
    assert got.column_names == list(want)
    for name, column in want.items():
        assert leaf(got[name].type) == leaf(column._replace(rows=[]).arrow().type), name
        rows = got[name].to_pylist()
        assert len(rows) == len(column.rows), name
        for number, (mine, theirs) in enumerate(zip(rows, column.rows, strict=True)):
            if column.cell_shape and any(map(works_on_elements, verbs)):
                mine, theirs = (row and [hollow(cell) for cell in row] for row in (mine, theirs))
            assert same(mine, theirs), f"{name}, row {number}: {str(mine)[:300]} is not {str(theirs)[:300]}"
    return {verb.name for verb in verbs} if len(arrow) else set()


def check_many(request, folder, device, salt, names):
    compared = set()

    @seed(salt)
    # A seed does not shrink.
    @settings(max_examples=EXAMPLES[request.node.callspec.params["device"]], phases=[Phase.generate])
    @given(st.integers(0, 2**32), names)
    def check(number, names):
        compared.update(check_chain(folder, device, Random(f"{salt} {number} {names}"), names))

    check()
    return compared


@pytest.mark.parametrize("verb", VERBS)
def test_one_step(request, tmp_path, device, verb):
    compared = check_many(request, tmp_path, device, verb, st.just([verb]))
    # A verb that suits no table gives way to `convert`. Only the CPU has enough examples to rule that out.
    assert verb in compared or device != "cpu"


@pytest.mark.parametrize("salt", range(6))
def test_chains(request, tmp_path, device, salt):
    check_many(request, tmp_path, device, salt, st.lists(st.sampled_from(VERBS), min_size=2, max_size=6))


@pytest.mark.parametrize("salt", range(6))
def test_fused_chains(request, tmp_path, device, salt):
    moving = st.sampled_from(["pad", "unpad", "slice", "reverse", "roll", "mask"])
    check_many(request, tmp_path, device, salt, st.lists(moving, min_size=3, max_size=9))
