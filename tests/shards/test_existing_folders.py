"""No run damages what its output folder holds already."""

import contextlib
import fcntl
import json
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import seqtool
from seqtool.engine.runner import Observer
from tests.command_line import wait_until
from tests.shards.folders import contents, counts, finished, make, manifest, read, start, write
from tests.storage import faults

EOS = ("pad", "--eos", 9)
IN_PLACE = ("in", "-o", "in/")


@pytest.fixture
def two_files(tmp_path):
    write(tmp_path / "in/a.parquet", [[1]])
    write(tmp_path / "in/b.parquet", [[1, 2, 3]])


def refused(host_cli, folder, *words, status=2):
    """The message of a run that must leave the folder as it was."""
    before = contents(folder)
    message = host_cli(*words, status=status).stderr
    assert contents(folder) == before
    return message


def test_in_place_again(host_cli, two_files):
    host_cli(*EOS, *IN_PLACE)
    assert "--resume" in refused(host_cli, "in", *EOS, *IN_PLACE)
    assert "other run options" in refused(host_cli, "in", *EOS, *IN_PLACE, "--compression", "zstd", "--resume")
    write("in/c.parquet", [[5]])
    assert counts(host_cli, *EOS, *IN_PLACE, "--resume") == (1, 2, 0)
    assert (read("in/a.parquet"), read("in/c.parquet")) == ([[1, 9]], [[5, 9]])
    shutil.rmtree("in/_shards")
    host_cli(*EOS, *IN_PLACE)
    assert read("in/a.parquet") == [[1, 9, 9]]


def test_a_script_of_two_chains_in_place_applies_each_once(host_cli, two_files):
    for _ in range(2):
        host_cli(*EOS, *IN_PLACE, "--resume")
        host_cli("pad", "--bos", 8, *IN_PLACE, "--resume")
    assert read("in/a.parquet") == [[8, 1, 9]] and os.path.exists("in/_SUCCESS")


def test_in_place_in_a_copy(host_cli, two_files):
    host_cli(*EOS, *IN_PLACE)
    shutil.copytree("in", "copy", copy_function=shutil.copy)
    refused(host_cli, "copy", *EOS, "copy", "-o", "copy/")
    assert counts(host_cli, *EOS, "copy", "-o", "copy/", "--resume") == (0, 2, 0)


def test_in_place_tells_a_copied_result_from_an_input_with_the_same_ends(host_cli):
    values = np.zeros((3, 40_000), np.int32)
    values[1, 20_000] = 1
    os.mkdir("in")
    for name in "ab":
        np.save(f"in/{name}.npy", values)
    host_cli("roll", "--by", 1, *IN_PLACE)
    os.utime("in/a.npy", (1, 1))
    np.save("in/b.npy", values)
    assert counts(host_cli, "roll", "--by", 1, *IN_PLACE, "--resume") == (1, 1, 0)
    assert [np.load(f"in/{name}.npy")[1].argmax() for name in "ab"] == [20_001, 20_001]


def test_a_bad_row_changes_no_file_in_place_so_the_hint_can_be_followed(host_cli, two_files):
    assert "--overflow truncate" in refused(host_cli, "in", *EOS, "--to", 3, *IN_PLACE, status=3)
    assert not os.path.exists("in/_shards")
    host_cli(*EOS, "--to", 3, "--overflow", "truncate", *IN_PLACE)
    assert (read("in/a.parquet"), read("in/b.parquet")) == ([[1, 9, 0]], [[1, 2, 9]])


@pytest.mark.parametrize("more", [(), ("--resume",), ("--prune",)])
def test_a_half_changed_folder_takes_no_other_chain(host_cli, two_files, more):
    host_cli(*EOS, "--to", 3, *IN_PLACE, "--keep-going", status=3)
    message = refused(host_cli, "in", *EOS, "--to", 3, "--overflow", "truncate", *IN_PLACE, *more)
    assert "already changed in/a.parquet in place, and not in/b.parquet" in message


@pytest.mark.parametrize("fault", [faults.fail, faults.interrupt])
def test_a_second_chain_in_place_survives_a_failure_at_each_call(host_cli, fault):
    first, second = seqtool.Chain.parse("pad --eos 9"), seqtool.Chain.parse("pad --bos 8")
    for nth in range(100):
        shutil.rmtree("in", ignore_errors=True)
        write("in/a.parquet", [[1]])
        first.run("in", "in/")
        with contextlib.suppress(seqtool.RunError, KeyboardInterrupt):
            with faults.faulty(fault, nth, unnamed_files=True):
                second.run("in", "in/")
            break
        second.run("in", "in/", resume=True)
        assert read("in/a.parquet") == [[8, 1, 9]]
    assert 8 < nth < 99


def test_in_place_with_row_numbers_resumes_from_the_records(host_cli, two_files):
    words = ("filter", "--where", "row() > 0", *IN_PLACE, "--resume")
    shutil.copy("in/b.parquet", "b")
    host_cli(*words)
    shutil.copy("b", "in/b.parquet")
    assert counts(host_cli, *words) == (1, 1, 0)
    assert (read("in/a.parquet"), read("in/b.parquet")) == ([], [[1, 2, 3]])
    write("in/0.parquet", [[0]])
    assert "other files now call for" in refused(host_cli, "in", *words)


def test_shards_in_place_are_never_pruned(host_cli, two_files):
    host_cli(*EOS, *IN_PLACE)
    write("new/c.parquet", [[1]])
    assert "never pruned" in refused(host_cli, "in", "reverse", "new", "-o", "in/", "--prune")


@pytest.mark.parametrize("words", [(*IN_PLACE, "--format", "jsonl"), ("in", "-o", "./")])
def test_inputs_never_stay_beside_their_outputs(host_cli, two_files, words):
    assert "twice" in refused(host_cli, ".", "reverse", *words)


def test_new_inputs_join_a_folder_of_the_same_chain(host_cli):
    write("jan/a.parquet", [[1]])
    write("feb/b.parquet", [[2]])
    for month in ("jan", "feb"):
        assert host_cli(*EOS, month, "-o", "out/").stderr == ""
    assert [shard["input"] for shard in manifest()] == ["a.parquet", "b.parquet"]
    assert "--prune" in refused(host_cli, "out", "reverse", "jan", "-o", "out/")
    write("out/foreign.parquet", [[3]])
    host_cli("reverse", "jan", "-o", "out/", "--prune")
    assert contents("out").keys() == {"a.parquet", "foreign.parquet", "_manifest.json", "_SUCCESS"}
    assert [shard["input"] for shard in manifest()] == ["a.parquet"] and finished("out") == 1


@pytest.mark.parametrize(
    ("first", "second", "files"),
    [
        ("-o out/", "-o out/ --format jsonl", {"a.jsonl", "b.jsonl"}),
        ("-o out/ --format jsonl", "-o out/ --format jsonl --compression gzip", {"a.jsonl.gz", "b.jsonl.gz"}),
        ("-o out/ --format megatron --keep x", "-o out/", {"a.parquet", "b.parquet"}),
        ("-o out/{col}/", "-o out/{col}/ --keep n", {"n/a.parquet", "n/b.parquet"}),
        ("-o out/ --max-file-size 1M", "-o out/{col}/ --keep n", {"n/a.parquet", "n/b.parquet"}),
    ],
)
def test_shards_that_a_run_would_not_replace_need_prune(host_cli, two_files, first, second, files):
    step = ("set", "n=len(x)", "in")
    host_cli(*step, *first.split())
    assert "--prune" in refused(host_cli, "out", *step, *second.split())
    host_cli(*step, *second.split(), "--prune")
    assert contents("out").keys() == {*files, "_manifest.json", "_SUCCESS"} and not os.path.exists("out/x")


def test_a_run_that_fails_prunes_nothing(host_cli, two_files):
    host_cli("reverse", "in", "-o", "out/", "--format", "jsonl")
    words = ("pad", "--to", 1, "in", "-o", "out/")
    host_cli(*words, "--prune", status=3)
    assert {"a.jsonl", "b.jsonl"} < contents("out").keys()
    assert "--prune" in refused(host_cli, "out", *words, "--overflow", "truncate")
    host_cli(*words, "--overflow", "truncate", "--prune")
    assert contents("out").keys() == {"a.parquet", "b.parquet", "_manifest.json", "_SUCCESS"}


def test_a_new_input_does_not_overwrite_the_shard_of_its_namesake(host_cli):
    write("jan/a.parquet", [[1]])
    write("feb/a.parquet", [[2]])
    host_cli(*EOS, "jan", "-o", "out/")
    assert "jan/a.parquet" in refused(host_cli, "out", *EOS, "feb", "-o", "out/")
    shutil.copytree("jan", "moved", copy_function=shutil.copy)
    host_cli(*EOS, "moved", "-o", "out/")
    host_cli(*EOS, "feb", "-o", "out/", "--prune")
    assert read("out/a.parquet") == [[2, 9]]


@pytest.mark.parametrize("has_record", [True, False])
def test_new_inputs_do_not_close_a_folder_that_an_earlier_run_left_unfinished(host_cli, two_files, has_record):
    write("new/c.parquet", [[1]])
    host_cli("pad", "--to", 1, "in", "-o", "out/", status=3)
    for path in [] if has_record else Path("out/_shards").glob("*.json"):
        path.unlink()
    assert "did not finish" in refused(host_cli, "out", "pad", "--to", 1, "new", "-o", "out/")
    host_cli("pad", "--to", 1, "in", "-o", "out/", "--exclude", "b.*")
    host_cli("pad", "--to", 1, "new", "-o", "out/")
    assert contents("out").keys() == {"a.parquet", "c.parquet", "_manifest.json", "_SUCCESS"}


def test_prune_follows_no_record_out_of_the_folder(host_cli, two_files):
    host_cli(*EOS, "in", "-o", "out/")
    shutil.copy2("out/b.parquet", "outside.parquet")
    for path in Path("out/_shards").glob("*.json"):
        path.write_text(path.read_text().replace('"path": "b.parquet"', '"path": "../outside.parquet"'))
    host_cli("reverse", "in/a.parquet", "-o", "out/", "--prune")
    assert os.path.exists("outside.parquet")


@pytest.mark.parametrize(
    "words", ["reverse inn", "reverse -c y in", "reverse in --keep y", "reverse in --format npz --compression zstd"]
)
def test_a_mistyped_command_leaves_the_folder_closed(host_cli, two_files, words):
    host_cli("reverse", "in", "-o", "out/")
    refused(host_cli, "out", *words.split(), "-o", "out/")


def test_a_saved_dataset_is_not_changed_shard_by_shard(host_cli, two_files):
    host_cli("convert", "in", "--format", "hf", "-o", "ds")
    for output in ("ds/", "ds/data-00000-of-00001.arrow"):
        assert "--format hf -o ds" in refused(host_cli, "ds", *EOS, "ds/", "-o", output)
    host_cli(*EOS, "ds/", "--format", "hf", "-o", "ds")
    host_cli("convert", "ds", "-o", "back.parquet")
    assert read("back.parquet") == [[1, 9], [1, 2, 3, 9]]


@pytest.mark.parametrize("second", [("pad", "--eos", 8, "in", "-o", "out/"), (*EOS, "in", "-o", "out/", "--resume")])
def test_a_second_run_is_refused_while_the_first_lives(host_cli, second):
    make("in", 100)
    process = start(*EOS, "in", "-o", "out/")
    wait_until(lambda: finished("out") >= 3, process)
    process.send_signal(signal.SIGSTOP)
    try:
        assert "another run is writing" in host_cli(*second, status=1).stderr
    finally:
        process.send_signal(signal.SIGCONT)
    assert (process.communicate()[1], process.returncode) == ("", 0)
    assert os.path.exists("out/_SUCCESS")


def test_without_locks_the_later_run_displaces_the_earlier(host_cli, two_files, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)

    class Interloper(Observer):
        has_run = False

        def end_shard(self):
            if finished("out") and not self.has_run:
                self.has_run = True
                seqtool.Chain.parse("pad --eos 8").run("in", "out/")

    with pytest.raises(seqtool.RunError, match="another run has begun"):
        seqtool.Chain.parse("pad --eos 9").run("in", "out/", memory="64M", keep_going=True, observer=Interloper())
    assert (read("out/a.parquet"), read("out/b.parquet")) == ([[1, 8]], [[1, 2, 3, 8]])
    assert os.path.exists("out/_SUCCESS")


def test_a_folder_with_only_the_first_keys_of_version_1_is_resumed_and_guarded(host_cli, two_files):
    first_keys = (
        "version",
        "input",
        "input_stamp",
        "chain",
        "outputs",
        "rows_in",
        "rows_out",
        "cells_dropped",
        "error",
    )
    for output in ("out/", "in/"):
        host_cli(*EOS, "in", "-o", output)
        for path in Path(output, "_shards").iterdir():
            stored = path.suffix == ".json" and json.loads(path.read_text())
            path.write_text(json.dumps({key: stored[key] for key in first_keys})) if stored else path.unlink()
        assert counts(host_cli, *EOS, "in", "-o", output, "--resume") == (0, 2, 0)
    refused(host_cli, "in", *EOS, *IN_PLACE)
    assert "--prune" in refused(host_cli, "out", "reverse", "in/a.parquet", "-o", "out/")


@pytest.mark.parametrize("more", [(), ("--max-file-size", "1M")])
def test_a_megatron_shard_without_rows_has_no_files(host_cli, two_files, more):
    host_cli("convert", "in", "-o", "out/", "--format", "megatron", *more)
    host_cli("filter", "--where", "len(x) > 1", "in", "-o", "out/", "--format", "megatron", *more)
    assert [len(shard["outputs"]) for shard in manifest()] == [0, 2] and len(contents("out")) == 4
    host_cli("convert", "out", "-o", "back.npy")
    assert np.load("back.npy").tolist() == [[1, 2, 3]]


def test_a_result_in_place_is_known_from_a_sub_folder_a_link_or_a_new_name(host_cli):
    write("in/2024/a.parquet", [[1]])
    host_cli(*EOS, *IN_PLACE)
    assert "keeps track" in refused(host_cli, "in", *EOS, "in/2024", "-o", "in/2024/", "--resume")
    os.mkdir("links")
    os.symlink(os.path.abspath("in/2024/a.parquet"), "links/a.parquet")
    assert "it is a link" in refused(host_cli, "in", *EOS, "links", "-o", "links/")
    os.rename("in/2024/a.parquet", "in/2024/z.parquet")
    assert "recorded as 2024/a.parquet" in refused(host_cli, "in", *EOS, *IN_PLACE, "--resume")


def test_a_step_over_all_files_does_not_join_earlier_shards(host_cli):
    write("jan/a.parquet", [[1]])
    write("feb/b.parquet", [[2, 3]])
    step = ("pad", "--to", "longest", "-o", "out/")
    host_cli(*step, "jan")
    assert "Name all the inputs" in refused(host_cli, "out", *step, "feb")
    host_cli(*step, "jan", "feb", "--resume")
    assert read("out/a.parquet") == [[1, 0]]


def test_an_input_is_not_written_again_under_another_name(host_cli):
    write("in/2024/a.parquet", [[1]])
    host_cli(*EOS, "in", "-o", "out/")
    assert "already" in refused(host_cli, "out", *EOS, "in/2024", "-o", "out/")
    os.rename("in/2024/a.parquet", "in/2024/z.parquet")
    assert "Remove out/2024/a.parquet" in refused(host_cli, "out", *EOS, "in", "-o", "out/", "--resume")
    os.remove("out/2024/a.parquet")
    host_cli(*EOS, "in", "-o", "out/", "--resume")
    assert [shard["input"] for shard in manifest()] == ["2024/z.parquet"]


def test_no_file_or_report_replaces_a_part_of_a_finished_folder(host_cli, two_files):
    host_cli(*EOS, "in", "-o", "out/")
    host_cli("convert", "in", "--format", "hf", "-o", "ds")
    write("new/c.parquet", [[1]])
    assert "finished folder" in refused(host_cli, "out", "reverse", "new", "-o", "out/a.parquet")
    assert "--report" in refused(host_cli, "out", *EOS, "new", "-o", "out/", "--report", "out/a.parquet")
    assert "--report" in refused(host_cli, "ds", *EOS, "ds", "-o", "o.parquet", "--report", "ds/dataset_info.json")
