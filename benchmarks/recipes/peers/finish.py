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


def mlm(task, batches, read):
    def rows():
        left = np.zeros(0, np.int32)
        for columns in in_threads(read, batches):
            tokens = np.concatenate([left, columns["input_ids"].values])
            tokens, left = np.split(tokens, [len(tokens) - len(tokens) % it.MLM_WIDTH])
            yield tokens

    def masked(ids):
        random = np.random.default_rng()
        draws = random.random(len(ids), np.float32)
        chosen = np.flatnonzero(draws < 0.15)
        labels, draws = np.full(len(ids), it.IGNORED, np.int32), draws[chosen]
        labels[chosen] = ids[chosen]
        changed = chosen[draws < 0.135]
        ids[changed] = random.integers(0, it.MASK_TOKEN, len(changed), np.int32)
        ids[chosen[draws < 0.12]] = it.MASK_TOKEN
        return {"input_ids": ids.reshape(-1, it.MLM_WIDTH), "labels": labels.reshape(-1, it.MLM_WIDTH)}

    write_columns(task, in_threads(masked, rows()))


@to_npy
def speech(_, frames, start, stop, low, high):
    """An utterance at a time stays in the cache, which is faster than any way over the whole batch."""
    dense = np.zeros((len(start), it.UTTERANCE_WIDTH, it.BANDS), np.float32)
    for row, clip in enumerate(np.split(frames.values.reshape(-1, it.BANDS), np.cumsum(frames.lengths)[:-1])):
        centred = clip - clip.mean(0)
        scale = np.maximum(np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(clip)), it.LEAST_SCALE)
        np.divide(centred[: it.UTTERANCE_WIDTH], scale, out=dense[row, : len(clip)])
        dense[row, start[row] : stop[row]] = 0
        dense[row, :, low[row] : high[row]] = 0
    return {"frames": dense, "length": np.minimum(frames.lengths, it.UTTERANCE_WIDTH).astype(np.int32)}


@to_npy
def forecast(_, meter, load):
    lengths, values = load.lengths.astype(np.int64), load.values
    firsts, is_gap = np.cumsum(lengths) - lengths, np.isnan(values)
    if is_gap.any():
        known = np.flatnonzero(~is_gap)
        values = values[np.maximum.accumulate(np.where(is_gap, 0, np.arange(len(values), dtype=np.int32)))]
        late = known[np.searchsorted(known, firsts)] - firsts
        firsts, lengths = firsts + late, lengths - late
    counts = np.maximum((lengths - it.PAST) // it.FUTURE, 0)
    starts = np.repeat(firsts - (np.cumsum(counts) - counts) * it.FUTURE, counts) + np.arange(counts.sum()) * it.FUTURE
    past = np.lib.stride_tricks.sliding_window_view(values, it.PAST)[starts]
    future = np.lib.stride_tricks.sliding_window_view(values, it.FUTURE)[starts + it.PAST]
    level = past.mean(1)
    past -= level[:, None]
    scale = np.maximum(np.sqrt(np.einsum("ij,ij->i", past, past) / it.PAST), it.LEAST_SCALE)
    past /= scale[:, None]
    future -= level[:, None]
    future /= scale[:, None]
    return {"meter": np.repeat(meter, counts), "past": past, "future": future, "level": level, "scale": scale}


@to_npy
def jets(_, pt, **others):
    """The jets are cut and sorted already."""
    mask = np.arange(it.JETS, dtype=np.int32) < pt.lengths[:, None]
    dense = np.zeros((len(mask), it.JETS, 1 + len(others)), np.float32)
    dense.reshape(-1, dense.shape[2])[np.flatnonzero(mask)] = np.column_stack(
        [np.log(pt.values), *(column.values for column in others.values())]
    )
    return {"jets": dense, "mask": mask.view(np.int8)}


@to_npy
def negatives(_, user, item):
    """Each round draws again those that were seen or that repeat."""
    random, span, ends = np.random.default_rng(), it.LOG_ITEMS + 2, np.cumsum(item.lengths, dtype=np.int64)
    seen, bases = np.zeros(len(user) * span, np.bool_), np.arange(len(user))[:, None] * span
    seen[item.places(span)] = True
    drawn, rows = random.integers(2, span, (len(user), it.NEGATIVES), np.int32), np.arange(len(user))
    while len(rows):
        own = np.sort(drawn[rows])
        is_bad = seen[bases[rows] + own]
        is_bad[:, 1:] |= own[:, 1:] == own[:, :-1]
        own[is_bad] = random.integers(2, span, np.count_nonzero(is_bad), np.int32)
        drawn[rows], rows = own, rows[is_bad.any(1)]
    places = ends[:, None] + np.arange(-it.HISTORY_WIDTH - 1, -1)
    history = np.where(places >= (ends - item.lengths)[:, None], item.values.take(places, mode="clip"), np.int32(0))
    return {"user": user, "item": history, "target": item.values[ends - 1], "negatives": drawn}
