"""Trains a tiny next-token model from a Loader, on any number of processes, and goes on from its checkpoint.

    torchrun --nproc-per-node 2 examples/train.py samples/docs.parquet run/
    python examples/train.py samples/docs.parquet run/

Kill either, and start either again: the steps that follow have the same rows as in a run that was never stopped.
"""

import argparse
import json
import os
import zlib
from pathlib import Path

import torch
import torch.distributed as distributed

import seqtool

GLOBAL_ROWS = 8
# Token ids are folded into so few, to keep the model small.
VOCABULARY = 512
COLLATE = "slice --first 32 then mask --where 'random(input_ids) < 0.1' then pad --to longest --mask-as mask"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", help="anything that seqtool reads, with a column input_ids")
    parser.add_argument("folder", type=Path, help="for the checkpoint and the loader's cache")
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()

    rank, world_size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if GLOBAL_ROWS % world_size:
        parser.error(f"the number of processes must divide {GLOBAL_ROWS}")
    if world_size > 1:
        distributed.init_process_group("gloo", os.environ.get("INIT_METHOD"), rank=rank, world_size=world_size)
    loader = seqtool.Loader(
        arguments.data,
        rows=GLOBAL_ROWS // world_size,
        shuffle=True,
        keep="input_ids",
        collate=COLLATE,
        rank=rank,
        world_size=world_size,
        cache=arguments.folder,
    )
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Embedding(VOCABULARY, 16), torch.nn.Linear(16, VOCABULARY))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    parts, checkpoint = {"model": model, "optimizer": optimizer, "loader": loader}, arguments.folder / "checkpoint.pt"
    if checkpoint.exists():
        for name, state in torch.load(checkpoint).items():
            parts[name].load_state_dict(state)
    parallel = torch.nn.parallel.DistributedDataParallel(model) if world_size > 1 else model

    for epoch in range(loader.epoch, arguments.epochs):
        loader.set_epoch(epoch)
        for batch in loader:
            ids, mask = torch.from_numpy(batch["input_ids"]).long(), torch.from_numpy(batch["mask"]).bool()
            targets = (ids % VOCABULARY).masked_fill(~mask, -100)[:, 1:]
            logits = parallel(ids % VOCABULARY)[:, :-1].transpose(1, 2)
            loss = torch.nn.functional.cross_entropy(logits, targets, reduction="sum")
            optimizer.zero_grad()
            # The ranks' gradients are averaged, so this gives the same step on any number of them.
            (loss * world_size / GLOBAL_ROWS).backward()
            optimizer.step()

            rows = [zlib.crc32(row[kept].numpy()) for row, kept in zip(ids, mask, strict=True)]
            seen = [(loss.item(), rows)] * world_size
            if world_size > 1:
                distributed.all_gather_object(seen, seen[0])
            if rank == 0:
                line = {"epoch": epoch, "step": loader.state_dict()["step"], "loss": sum(loss for loss, _ in seen)}
                print(json.dumps(line | {"rows": [row for _, rows in seen for row in rows]}), flush=True)
                torch.save({name: part.state_dict() for name, part in parts.items()}, checkpoint.with_suffix(".new"))
                checkpoint.with_suffix(".new").replace(checkpoint)
    if world_size > 1:
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
