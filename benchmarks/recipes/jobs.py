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
    "mlm": Job(
        "Cut into rows, mask by the 80/10/10 rule, to .npy",
        "tokens",
        150_000_000,
        f"pack --to {it.MLM_WIDTH} --remainder drop then set 'u = random(input_ids)' "
        f"then set 'labels = where(u < 0.15, input_ids, {it.IGNORED})' "
        f"then set 'input_ids = where(u < 0.12, {it.MASK_TOKEN}, "
        f"where(u < 0.135, int32(randint(0, {it.MASK_TOKEN}, u)), input_ids))' --keep input_ids,labels",
    ),
    "speech": Job(
        "Normalise utterances, mask frames and bands, pad, to .npy",
        "speech",
        250_000_000,
        "set 'frames = (frames - mean(frames)) / maximum(std(frames), 1e-5)' "
        "then mask --where 'start <= pos(frames) < stop or low <= pos(frames, 2) < high' "
        f"then pad --to {it.UTTERANCE_WIDTH} --overflow truncate --lengths-as length --keep frames,length",
    ),
    "forecast": Job(
        "Fill gaps, cut windows, z-score by the past, to .npy",
        "series",
        50_000_000,
        "set 'load = ffill(load)' then filter --where 'isfinite(load)' "
        f"then window --size {it.PAST + it.FUTURE} --step {it.FUTURE} --remainder drop "
        f"then slice -c load --first {it.PAST} --as past then slice -c load --last {it.FUTURE} --as future "
        "then set 'level = mean(past)' then set 'scale = maximum(std(past), 1e-5)' "
        "then set 'past = (past - level) / scale' then set 'future = (future - level) / scale' "
        "--keep meter,past,future,level,scale",
    ),
    "jets": Job(
        "Cut, sort, log-scale and stack jets, with a mask, to .npy",
        "events",
        30_000_000,
        f"filter --where 'pt > {it.LEAST_PT} and abs(eta) < {it.MOST_ETA}' then sort --by pt --desc "
        "then set 'pt = log(pt)' then stack -c pt,eta,phi,charge --as jets "
        f"then pad -c jets --to {it.JETS} --overflow truncate --mask-as mask --keep jets,mask",
    ),
    "negatives": Job(
        "From a CSV log to histories, held-out targets and sampled negatives, to .npy",
        "log",
        20_000_000,
        "categorify -c item then group --by user --order-by time then set 'target = item[-1]' "
        f"then sample --range 2,{it.LOG_ITEMS + 2} --count {it.NEGATIVES} --not-in item --as negatives "
        "then slice -c item --start 0 --stop -1 "
        f"then pad -c item --to {it.HISTORY_WIDTH} --side left --overflow truncate --truncate-side left "
        "--keep user,item,target,negatives",
    ),
}
