"""The jobs, with seqtool's command for each. A peer's recipes are in its module under peers/, by the job's name."""

from typing import NamedTuple

from benchmarks.recipes import task as it


class Job(NamedTuple):
    about: str
    input: str
    # The input's numbers in its main column at --scale 1, at which the best peer takes five seconds on two cores.
    size: int
    steps: str
    output: str = "{col}.npy"


JOBS = {
    "pack": Job(
        "Add EOS, pack by best fit with position ids, to .npy",
        "tokens",
        200_000_000,
        f"pad --eos {it.EOS} "
        f"then pack --to {it.PACKED_WIDTH} --strategy best-fit --overflow split --positions-as position_ids "
        f"then pad --all-columns --to {it.PACKED_WIDTH} --fill input_ids={it.EOS} --fill position_ids=0 "
        "--lengths-as length "
        "then set 'position_ids = where(pos(input_ids) < length, position_ids, int32(pos(input_ids)) - length)' "
        "--keep input_ids,position_ids,length",
    ),
    "megatron": Job(
        "Add EOS, to Megatron's files as uint16",
        "tokens",
        720_000_000,
        f"pad --eos {it.EOS} then cast --to uint16 --keep input_ids --format megatron",
        "docs",
    ),
    "finetune": Job(
        "Join prompt and completion, label, cut, pad left, mask, to .npy",
        "chat",
        110_000_000,
        f"concat -c prompt,completion --as input_ids then pad -c input_ids --eos {it.EOS} "
        f"then set 'labels = where(pos(input_ids) < len(prompt), {it.IGNORED}, input_ids)' "
        f"then pad -c input_ids,labels --to {it.CHAT_WIDTH} --overflow truncate --side left "
        f"--fill input_ids={it.EOS} --fill labels={it.IGNORED} --mask-as attention_mask "
        "--keep input_ids,attention_mask,labels",
    ),
    "history": Job(
        "Filter histories, keep the last 50, multi-hot, pad left, look up, to .npy",
        "history",
        60_000_000,
        f"filter --where 'rating >= {it.LEAST_RATING}' then slice -c item,time --last {it.HISTORY_WIDTH} "
        f"then densify --indices item --width {it.ITEMS} --as seen "
        f"then pad -c item,time --to {it.HISTORY_WIDTH} --side left --fill 0 "
        "then gather --table EMBEDDINGS --indices item --as vectors --keep user,item,time,seen,vectors",
    ),
    "audio": Job(
        "Roll, mask and cut frames into windows, to .npy",
        "audio",
        320_000_000,
        f"roll --by shift then mask --where 'start <= pos(frames) < start + {it.MASKED_FRAMES}' "
        f"then window --size {it.WINDOW} --step {it.WINDOW_STEP} --remainder drop --keep clip,frames",
    ),
    "densify": Job(
        "Sparse rows to a dense .npy",
        "sparse",
        78_000_000,
        f"densify --indices index --values value --width {it.DENSE_WIDTH} --keep dense",
    ),
    "sparsify": Job(
        "A dense .npy to sparse rows, to Parquet", "dense", 800_000_000, "sparsify --indices-as index", "sparse.parquet"
    ),
    "events": Job(
        "Cut, sum, sort and pad particle events, to .npy",
        "events",
        50_000_000,
        f"filter --where 'pt > {it.LEAST_PT} and abs(eta) < {it.MOST_ETA}' "
        f"then filter --where 'len(pt) >= {it.LEAST_PARTICLES}' then set 'ht = sum(pt)' then sort --by pt --desc "
        f"then pad --all-columns --to {it.PARTICLES} --overflow truncate --fill 0",
    ),
}
