"""The loader's arguments and its protocol: passes, epochs and states."""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Generator, Mapping, Sequence
from typing import Any

from seqtool.api.call import Caller
from seqtool.api.chain import Chain, path_list, run_options
from seqtool.api.frameworks import Place
from seqtool.api.loader import state as states
from seqtool.api.loader.by_length import ByLength
from seqtool.api.loader.position import Position
from seqtool.api.loader.reading import Reading
from seqtool.api.loader.schedule import ByRows, Sampling, Schedule
from seqtool.api.loader.unpacking import open_rows
from seqtool.api.options import check_batch_options, check_call_options, refuse_side_outputs
from seqtool.api.workers import Turn, worker_info, worker_turn
from seqtool.devices import choose
from seqtool.errors import UsageError
from seqtool.options.kinds import FLAG, INT64_MAX, POSITIVE, SEED, Kind, whole_number
from seqtool.options.run import PathLike
from seqtool.verbs.base import Verb

DEFAULT_ROWS = 256


class Loader:
    """Batches for a training job: shuffled over all rows, shared among ranks, and resumable at any step.

    `source` is a path, several, or a table. What cannot be read in place is unpacked once into the folder `cache`.
    A batch has `rows` rows, or with `cells` as many of like length as make at most so many cells when padded. It is a
    dict of columns, as from `Chain.batches`, after the chain `collate` has run on `device`. The other keywords are the
    run options for reading, such as `keep`.

    >>> loader = Loader("data/", rows=32, shuffle=True, collate="pad --to longest --mask-as mask")
    """

    def __init__(
        self,
        source: PathLike | Sequence[PathLike] | Any,
        rows: int | None = None,
        *,
        cells: int | None = None,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        collate: str | Chain | Verb | None = None,
        rank: int = 0,
        world_size: int = 1,
        device: Any = "cpu",
        cache: PathLike | None = None,
        **options: Any,
    ) -> None:
        if rows is not None and cells is not None:
            raise UsageError("rows= and cells= do not go together", hint="cells= chooses each batch's rows.")
        world_size = _taken("world_size", POSITIVE, world_size)
        flags = _taken("shuffle", FLAG, shuffle), _taken("seed", SEED, seed), _taken("drop_last", FLAG, drop_last)
        self._sampling = Sampling(*flags, _taken("rank", whole_number(0, world_size - 1), rank), world_size)
        self._cells = None if cells is None else _taken("cells", whole_number(1, INT64_MAX), cells)
        self._batch_rows = _taken("rows", POSITIVE, DEFAULT_ROWS if rows is None else rows)
        self._verbs = _verbs_of(collate)
        refuse_side_outputs(self._verbs)
        settings = run_options(options | {"device": str(device)})
        check_batch_options(settings)
        for flag in settings.given("device_memory", "trust_input"):
            raise UsageError(f"{flag} has no effect on a loader, which unpacks on the CPU")
        self._device = settings.device
        if hasattr(source, "__arrow_c_stream__"):
            check_call_options(settings)
        else:
            source = _paths_of(source)
        folder = None if cache is None else os.fspath(cache)
        if folder is not None and "://" in folder:
            raise UsageError("cache= takes a folder on a disk")
        self._rows, store = open_rows(source, dataclasses.replace(settings, device="cpu"), folder, self._verbs)
        self._schedule: Schedule = (
            ByRows(self._rows.count, self._batch_rows, self._sampling)
            if self._cells is None
            else ByLength(self._rows, self._cells, self._sampling, store)
        )
        self._position = Position()
        self._collate: Caller | None = None

    def __len__(self) -> int:
        """The batches in a whole epoch, which are the same number on every rank."""
        return self._schedule.steps

    @property
    def epoch(self) -> int:
        """The epoch that was set or loaded last."""
        return self._position.epoch

    def set_epoch(self, epoch: int) -> None:
        """Choose the order and the random numbers of the passes that follow. A loaded state keeps its place."""
        self._position.set_epoch(_taken("epoch", SEED, epoch), len(self))

    def __iter__(self) -> Generator[dict[str, Any], None, None]:
        position, sampling = self._position, self._sampling
        place = self._place()
        position.begin(len(self))
        if self._verbs and self._collate is None:
            self._collate = Caller(self._verbs, self._rows.schema)
        salt = f"loader {sampling.seed} epoch {position.epoch}"
        reading = Reading(self._rows, self._schedule, self._collate, place, position.epoch, salt, sampling.rank)
        return self._pass(reading, position.first_step, self._turn(salt), position.loads)

    def _pass(self, reading: Reading, first: int, turn: Turn, loads: int) -> Generator[dict[str, Any], None, None]:
        position, steps = self._position, range(first + turn.first, len(self), turn.step)
        # An error in __iter__ would end a persistent worker.
        position.require_certain()
        with contextlib.closing(reading.batches(steps)) as batches:
            for step, batch in zip(steps, batches, strict=True):
                if position.loads != loads:
                    cause = "a state was loaded after this pass began"
                    raise UsageError(cause, hint="After load_state_dict, begin a new loop over the loader.")
                position.next = reading.epoch, step + 1
                # A loop that counts its steps never asks for more. One batch alone may be just a look.
                if step == steps[-1] != steps[0]:
                    position.end(reading.epoch, turn)
                yield batch
        if position.loads == loads:
            position.end(reading.epoch, turn)

    def state_dict(self, taken: int | None = None) -> dict[str, Any]:
        """Return the place after the last batch that was yielded, as plain JSON. It is the same on every rank.

        Behind a DataLoader with workers, only the caller knows that place: give the batches `taken` in this pass.
        """
        position = self._position
        began = position.workers_began_at()
        if worker_info() is not None or (began is not None and taken is None):
            cause = "a DataLoader's workers read ahead, so the loader cannot know which batches have been used"
            hint = (
                "In the main process, call state_dict(taken=N), with the number taken from the DataLoader in this pass."
            )
            raise UsageError(cause, hint=f"{hint} Or use num_workers=0.")
        place = position.next
        if taken is not None:
            first = position.first_step if began is None else began
            place = position.epoch, first + _taken("taken", whole_number(0, len(self) - first), taken)
        return states.saved(*position.saved(*place), self._settings())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on with the batch after the state's last. Nothing before it is read."""
        self._position.load(*states.place_in(state, self._settings(), len(self)), len(self))

    def _settings(self) -> dict[str, Any]:
        shuffle, seed, drop_last, _, world_size = self._sampling
        return {
            "seed": seed,
            "shuffle": shuffle,
            "drop_last": drop_last,
            "global_rows": self._batch_rows * world_size if self._cells is None else None,
            "cells": self._cells,
            "cells_world_size": None if self._cells is None else world_size,
            "data_rows": self._rows.count,
            "data": self._rows.identity,
        }

    def _turn(self, salt: str) -> Turn:
        """Return this process's share of the batches. A dataset around the loader may have divided them itself."""
        worker = worker_info()
        if worker is None or worker.dataset is self:
            return Turn() if worker is None else Turn(worker.id, worker.num_workers)
        request = self._sampling._replace(seed=0), self._batch_rows, self._cells
        return worker_turn((self._verbs, [self._rows.label], request), salt, None)

    def _place(self) -> Place:
        name, _, index = self._device.partition(":")
        if name != "cuda":
            return Place()
        if worker_info() is not None:
            hint = "Loop over the loader itself, which reads ahead, or give it device='cpu'."
            raise UsageError("a DataLoader's workers cannot pass on batches that are on a GPU", hint=hint)
        torch = sys.modules.get("torch")
        current = torch.cuda.current_device() if torch is not None and torch.cuda.is_initialized() else 0
        place = Place(gpu=int(index or current))
        choose.start_gpu(str(place), None).result()
        return place

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Pass for an IterableDataset. `isinstance` asks for this, so PyTorch may be imported after the loader."""
        data = sys.modules.get("torch.utils.data")
        if data is not None and hasattr(data, "IterableDataset"):
            data.IterableDataset.register(Loader)
        return type(self)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_collate": None}

    def __repr__(self) -> str:
        columns = ", ".join(f"{name}: {kind}" for name, kind in self._rows.schema.types.items())
        return f"<Loader: {self._rows.count} rows of {columns}; {len(self)} batches an epoch>"


def _taken(name: str, kind: Kind, value: object) -> Any:
    try:
        return kind.convert(value)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{name} takes {error}, not {value!r}") from None


def _verbs_of(collate: object) -> Sequence[Verb]:
    if collate is None:
        return ()
    if isinstance(collate, str):
        return Chain.parse(collate).verbs
    if isinstance(collate, Chain | Verb):
        return collate.verbs if isinstance(collate, Chain) else [collate]
    hint = "Apply a function of your own to each batch in the loop."
    raise UsageError(f"collate takes a Chain, or its steps as text, not {type(collate).__name__}", hint=hint)


def _paths_of(source: Any) -> list[str]:
    with contextlib.suppress(TypeError):
        if not isinstance(source, Mapping) and (paths := path_list(source)):
            return paths
    hint = "For arrays, give pyarrow.table(columns) or an .npy file; for a Hugging Face dataset, its folder."
    raise UsageError(f"a loader reads paths or a table, and this {type(source).__name__} has neither", hint=hint)
