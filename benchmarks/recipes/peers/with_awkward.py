"""Awkward Array's recipes. Awkward has no threads of its own, so it gets a row group on each core."""

import re

import awkward as ak
import numpy as np

from benchmarks.files.peers.arrays import in_threads
from benchmarks.files.peers.with_awkward import read_group, row_groups
from benchmarks.recipes import task as it
from benchmarks.recipes.peers import finish


def plain(column):
    """Parquet's columns are nullable, and Awkward is much faster once the type says that nothing is missing."""
    return ak.enforce_type(column, re.sub(r"option\[|\]|\?", "", str(column.type.content)))


def run(end, task, transform):
    def read(place):
        records = read_group(place)
        columns = transform(**{name: plain(records[name]) for name in records.fields})
        return {name: for_numpy(column) for name, column in columns.items()}

    end(task, row_groups(task), read)


def for_numpy(column):
    if column.ndim == 1:
        return ak.to_numpy(column)
    return finish.Lists(ak.to_numpy(ak.num(column)).astype(np.int32), ak.to_numpy(ak.flatten(column)))


def ends(rows, dtype):
    return np.full((len(rows), 1), it.EOS, dtype)


def megatron(task, _):
    def transform(input_ids):
        return {"input_ids": ak.concatenate([ak.values_astype(input_ids, np.uint16), ends(input_ids, np.uint16)], 1)}

    run(finish.megatron, task, transform)


def finetune(task, _):
    def transform(prompt, completion):
        ids = ak.concatenate([prompt, completion, ends(prompt, np.int32)], axis=1)[:, : it.CHAT_WIDTH]
        return {"input_ids": ids, "length": ak.num(ids), "prompt_length": ak.num(prompt)}

    run(finish.finetune, task, transform)


def history(task, _):
    def transform(user, item, time, rating):
        kept = ak.zip({"item": item, "time": time})[rating >= it.LEAST_RATING][:, -it.HISTORY_WIDTH :]
        return {"user": user, "item": kept.item, "time": kept.time}

    run(finish.history, task, transform)


def audio(task, _):
    def transform(clip, shift, start, frames):
        lengths = ak.num(frames)
        frames = ak.unflatten(ak.from_numpy(ak.to_numpy(ak.flatten(frames))), lengths)
        place = ak.local_index(frames, axis=1)
        rolled = ak.to_numpy(ak.flatten(frames[(place - shift) % lengths]))
        rolled[ak.to_numpy(ak.flatten((start <= place) & (place < start + it.MASKED_FRAMES)))] = 0
        return {"clip": clip, "frames": ak.unflatten(ak.from_numpy(rolled), lengths)}

    run(finish.audio, task, transform)


def densify(task, _):
    run(finish.densify, task, dict)


def sparsify(task, _):
    def transform(start):
        rows = ak.from_regular(ak.from_numpy(np.asarray(array[start : start + task.group_rows]), regulararray=True))
        index = ak.local_index(rows)[rows != 0]
        return ak.to_packed(ak.Array({"values": rows[index], "index": index}))

    array = np.load(task.files[0], mmap_mode="r")
    groups = in_threads(transform, range(0, len(array), task.group_rows))
    ak.to_parquet_row_groups(groups, task.output, compression="snappy", extensionarray=False)


def events(task, recipe):
    def transform(event, **columns):
        particles = ak.zip(columns)
        particles = particles[(particles.pt > it.LEAST_PT) & (abs(particles.eta) < np.float32(it.MOST_ETA))]
        has_enough = ak.num(particles) >= it.LEAST_PARTICLES
        particles = particles[has_enough]
        pt = ak.to_packed(particles.pt)
        ht = ak.values_astype(ak.sum(ak.values_astype(pt, np.float64), axis=1), np.float32)
        top = particles[ak.argsort(pt, ascending=False, stable=False)[:, : it.PARTICLES]]
        kept = {name: top[name] for name in columns}
        if recipe == "native":
            zeros = {name: np.int8(0) if name == "charge" else np.float32(0) for name in columns}
            kept = {name: ak.fill_none(ak.pad_none(kept[name], it.PARTICLES, clip=True), zeros[name]) for name in kept}
        return {"event": event[has_enough], "ht": ht, **kept}

    run(finish.events, task, transform)


def mlm(task, _):
    run(finish.mlm, task, dict)


def speech(task, _):
    def transform(frames, **bounds):
        return {"frames": ak.unflatten(ak.from_numpy(ak.to_numpy(ak.flatten(frames))), ak.num(frames)), **bounds}

    run(finish.speech, task, transform)


def forecast(task, _):
    run(finish.forecast, task, dict)


def jets(task, _):
    def transform(event, **columns):
        jets = ak.zip(columns)
        jets = jets[(jets.pt > it.LEAST_PT) & (abs(jets.eta) < np.float32(it.MOST_ETA))]
        top = jets[ak.argsort(ak.to_packed(jets.pt), ascending=False, stable=False)[:, : it.JETS]]
        return {name: top[name] for name in columns}

    run(finish.jets, task, transform)
