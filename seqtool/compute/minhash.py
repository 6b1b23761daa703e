"""MinHash sketches of rows' N-grams, and the bands that bring similar rows together."""

import math
from typing import NamedTuple

import numpy as np

from seqtool._native import MINHASH_SLOTS, NGRAM_TILE, SIGNATURE_WORDS
from seqtool.compute.digests import HashableRows
from seqtool.compute.layout import template
from seqtool.data.column import Array, HostArray, offsets_of
from seqtool.devices.base import Argument, Device
from seqtool.devices.cpu import Cpu
from seqtool.devices.gpu import Gpu

# A lower threshold needs more bands than the slots give, or bands so short that unrelated rows crowd the buckets.
LEAST_SIMILARITY = 0.3
# The chance that a pair right at the threshold shares a given band, at most. It keeps unrelated rows apart.
_BAND_CHANCE = 0.15
_BAND_SLOTS = range(3, 33)
# The shares of pairs that may be left without a band: at the threshold, and 0.1 above it.
_MISSED_AT, _MISSED_ABOVE = 0.1, 0.003
_SOURCE = '#include "cuda/minhash.cuh"\n'


class Banding(NamedTuple):
    """Rows are compared if they agree in all slots of a band, and are similar if their signatures differ little."""

    bands: int
    band_slots: int
    most_differences: int

    @classmethod
    def for_similarity(cls, threshold: float) -> "Banding":
        size = next((size for size in _BAND_SLOTS if threshold**size <= _BAND_CHANCE), _BAND_SLOTS[-1])
        above, below = min(1.0, threshold + 0.1), threshold - 0.1
        # Many rows may share a template, and be `below` alike through it. A pair cannot count on a band that holds
        # only that, since the bucket is crowded. This is the template's share of the pair's N-grams.
        template_share = below / (1 + below) * (1 + above)
        chances = (threshold**size, above**size - template_share**size)
        bands = 1
        while (1 - chances[0]) ** bands > _MISSED_AT or (1 - chances[1]) ** bands > _MISSED_ABOVE:
            bands += 1
        assert bands * size <= MINHASH_SLOTS
        # Slots with different N-grams have the same 4 bits one time in 16.
        return cls(bands, size, math.floor(MINHASH_SLOTS * (1 - threshold) * 15 / 16))

    @property
    def sketch_words(self) -> int:
        return SIGNATURE_WORDS + self.bands


def sketch_rows(device: Device, rows: HashableRows, ngram: int, banding: Banding) -> HostArray:
    """Return on the host, for each row, its signature and then its key in each band."""
    sketches = device.empty((rows.rows, banding.sketch_words), np.uint64)
    arguments = (rows.rows, *rows, ngram, banding.bands, banding.band_slots, sketches)
    if isinstance(device, Cpu):
        device.call("Sketch", *arguments)
    elif isinstance(device, Gpu):
        merged = _sketch_later_tiles(device, rows, ngram, arguments)
        device.launch(template("Sketch", rows.kind), rows.rows, *arguments, *merged, source=_SOURCE)
    return device.get(sketches)


def _sketch_later_tiles(
    gpu: Gpu, rows: HashableRows, ngram: int, arguments: tuple[Argument, ...]
) -> tuple[Array, Array]:
    """Return each row's number among those with several tiles, and the slots of their tiles after the first."""
    later_tiles = np.maximum(np.diff(gpu.get(rows.offsets)) - ngram, 0) // NGRAM_TILE
    long_rows = np.flatnonzero(later_tiles)
    if not len(long_rows):
        return None, None
    numbers, counts = np.full(rows.rows, -1, np.int64), later_tiles[long_rows]
    numbers[long_rows] = np.arange(len(long_rows))
    places = np.arange(counts.sum()) - np.repeat(offsets_of(counts)[:-1], counts) + 1
    tiles = gpu.put(np.stack([np.repeat(long_rows, counts), places], axis=1))
    merged = gpu.put(numbers), gpu.zeros((len(long_rows), MINHASH_SLOTS), np.uint32)
    gpu.launch(template("SketchLaterTiles", rows.kind), len(tiles), *arguments, *merged, tiles, source=_SOURCE)
    return merged
