"""The other ways to do each job, each as a process: python -m benchmarks.text.peers NAME TOKENIZER INPUT OUTPUT"""

import json
import os
import sys
import time
from pathlib import Path

END = "<|endoftext|>"
# The bare engine is at its fastest on batches that stay in the caches.
BATCH_DOCUMENTS = 32


def bare(tokenizer, source, target):
    """Time fastokens alone, on texts that are in memory, and keep only the sum of its ids."""
    os.environ["FASTOKENS_BPE_THREADS"] = "1"
    import fastokens
    import numpy as np
    import pyarrow.parquet as pq

    texts = pq.read_table(source)["text"].to_pylist()
    start = time.process_time()
    engine = fastokens.Tokenizer.from_file(tokenizer)
    found = {"loading_seconds": time.process_time() - start, "encoding_seconds": 0, "sum": 0}
    for at in range(0, len(texts), BATCH_DOCUMENTS):
        start = time.process_time()
        ids, _ = engine.encode_batch_flat(texts[at : at + BATCH_DOCUMENTS], split_special_tokens=True)
        found["encoding_seconds"] += time.process_time() - start
        found["sum"] += int(np.frombuffer(ids, np.uint32).sum())
    Path(target).write_text(json.dumps(found))


def datatrove(tokenizer, source, target):
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import DocumentTokenizer

    reader = JsonlReader(os.path.dirname(source), glob_pattern=os.path.basename(source))
    # Its default batch of 10,000 documents would take gigabytes.
    writer = DocumentTokenizer(target, tokenizer, eos_token=END, batch_size=100, seed=0)
    LocalPipelineExecutor([reader, writer], logging_dir=f"{target}/logs").run()


def datasets(tokenizer, source, target):
    """Give only ids, since `transformers` has no labels for a template that does not mark the answers."""
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    from datasets import Dataset
    from transformers import AutoTokenizer

    loaded = AutoTokenizer.from_pretrained(tokenizer)

    def tokenize(batch):
        return {"input_ids": loaded.apply_chat_template(batch["messages"], return_dict=False)}

    start = time.process_time()
    chats = Dataset.from_json(source, cache_dir=f"{target}-cache")
    chats.map(tokenize, batched=True, remove_columns="messages").save_to_disk(target)
    Path(f"{target}-seconds").write_text(str(time.process_time() - start))


if __name__ == "__main__":
    {"bare": bare, "datatrove": datatrove, "datasets": datasets}[sys.argv[1]](*sys.argv[2:])
