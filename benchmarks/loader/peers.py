"""Each peer's quickest recipe for a CPU second that we found: in one process, with no threads of its own."""

import numpy as np


def grain_loader(path, rows):
    import grain

    batches = grain.MapDataset.source(np.asarray(np.load(path, mmap_mode="r"))).shuffle(seed=0).batch(rows)
    return batches.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))


def numpy_gather(path, rows):
    """No loader, but a floor: the order is held whole, and a file that is cut kills the process."""
    array = np.asarray(np.load(path, mmap_mode="r"))
    order = np.random.default_rng(0).permutation(len(array))
    return (array[order[start : start + rows]] for start in range(0, len(order), rows))


def datasets_loader(table, rows, **options):
    import datasets
    import tokenizers
    import torch
    import transformers

    model = tokenizers.Tokenizer(tokenizers.models.WordLevel({"pad": 0}, "pad"))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=model, pad_token="pad")
    collator = transformers.DataCollatorWithPadding(tokenizer)
    return torch.utils.data.DataLoader(datasets.Dataset(table), rows, collate_fn=collator, **options)
