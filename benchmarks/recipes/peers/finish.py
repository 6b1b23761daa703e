"""What a careful user would write in NumPy, on every core, for the end of each job.

Each function takes a tool's batches, and `read`, which turns one into its columns: arrays, and Lists for lists.
"""

import contextlib
import struct
from typing import NamedTuple

import numpy as np

from benchmarks.files.peers.arrays import NpyFile, in_threads
from benchmarks.recipes import task as it


class Lists(NamedTuple):
    lengths: np.ndarray
    values: np.ndarray

    def dense(self, width, fill=0, left=False):
        """The rows are no longer than `width`, and may have been padded already."""
        if len(self.values) == len(self.lengths) * width:
            return self.values.reshape(-1, width)
        dense, places = np.full((len(self.lengths), width), fill, self.values.dtype), np.arange(width, dtype=np.int32)
        dense[(places[::-1] if left else places) < self.lengths[:, None]] = self.values
        return dense

    def places(self, width):
        """Where these indices lie in a flat array that has `width` cells for each row."""
        return np.repeat(np.arange(len(self.lengths)) * width, self.lengths) + self.values


def from_arrow(batch):
    """`to_numpy` would spend time on importing pandas."""

    def numbers(array):
        return numbers(array.flatten()) if hasattr(array, "flatten") else np.from_dlpack(array)

    def column(array):
        return Lists(numbers(array.value_lengths()), numbers(array)) if hasattr(array, "flatten") else numbers(array)

    return {name: column(batch[name]) for name in batch.schema.names}


def write_columns(task, batches):
    with contextlib.ExitStack() as stack:
        files = {}
        for batch in batches:
            for name, array in batch.items():
                if name not in files:
                    files[name] = NpyFile(stack.enter_context(open(task.output.replace("{col}", name), "wb")))
                files[name].add(array)


def to_npy(arrays_of):
    def finish(task, batches, read):
        write_columns(task, in_threads(lambda batch: arrays_of(task, **read(batch)), batches))

    return finish


def megatron(task, batches, read):
    parts = []
    with open(f"{task.output}.bin", "wb") as file:
        for columns in in_threads(read, batches):
            parts.append(columns["input_ids"].lengths)
            file.write(columns["input_ids"].values)
    lengths = np.concatenate(parts).astype(np.int32)
    with open(f"{task.output}.idx", "wb") as file:
        file.write(struct.pack("<9sQBQQ", b"MMIDIDX", 1, 8, len(lengths), len(lengths) + 1))
        file.writelines([lengths, 2 * (np.cumsum(lengths) - lengths), np.arange(len(lengths) + 1)])


@to_npy
def finetune(_, input_ids, length, prompt_length):
    ids = input_ids.dense(it.CHAT_WIDTH, it.EOS, left=True)
    places, padding = np.arange(it.CHAT_WIDTH, dtype=np.int32), (it.CHAT_WIDTH - length).astype(np.int32)[:, None]
    labels = np.where(places >= padding + prompt_length.astype(np.int32)[:, None], ids, np.int32(it.IGNORED))
    return {"input_ids": ids, "attention_mask": (places >= padding).view(np.int8), "labels": labels}


@to_npy
def history(task, user, item, time):
    seen = np.zeros((len(user), it.ITEMS), np.uint8)
    seen.reshape(-1)[item.places(it.ITEMS)] = 1
    seen[:, 0] = 0  # which only padding sets
    item, time = (column.dense(it.HISTORY_WIDTH, left=True) for column in (item, time))
    return {"user": user, "item": item, "time": time, "seen": seen, "vectors": np.load(task.embeddings).take(item, 0)}


@to_npy
def audio(_, clip, frames):
    counts = np.maximum((frames.lengths.astype(np.int64) - it.WINDOW) // it.WINDOW_STEP + 1, 0)
    firsts = np.cumsum(frames.lengths, dtype=np.int64) - frames.lengths - (np.cumsum(counts) - counts) * it.WINDOW_STEP
    starts = np.repeat(firsts, counts) + np.arange(counts.sum()) * it.WINDOW_STEP
    windows = frames.values.reshape(-1, it.BANDS).take(starts[:, None] + np.arange(it.WINDOW), 0)
    return {"clip": np.repeat(clip, counts), "frames": windows}


@to_npy
def densify(_, index, value):
    dense = np.zeros((len(index.lengths), it.DENSE_WIDTH), np.float32)
    dense.reshape(-1)[index.places(it.DENSE_WIDTH)] = value.values
    return {"dense": dense}


@to_npy
def events(_, event, ht, **particles):
    return {"event": event, "ht": ht} | {name: column.dense(it.PARTICLES) for name, column in particles.items()}
