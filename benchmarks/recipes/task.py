"""What a tool is asked to do. The timed processes import this, so it imports next to nothing."""

from typing import NamedTuple

EOS = 50256
IGNORED = -100
PACKED_WIDTH, BUFFER_ROWS = 2048, 10_000
CHAT_WIDTH = 512
HISTORY_WIDTH, ITEMS, LEAST_RATING = 50, 200, 3
MASKED_FRAMES, WINDOW, WINDOW_STEP, BANDS = 10, 32, 16, 80
DENSE_WIDTH = 64
LEAST_PT, MOST_ETA, LEAST_PARTICLES, PARTICLES = 20, 2.4, 2, 4
PARTICLE_COLUMNS = ["pt", "eta", "phi", "charge"]
MLM_WIDTH, MASK_TOKEN = 128, 50257
UTTERANCE_WIDTH, LEAST_SCALE = 1000, 1e-5
PAST, FUTURE = 96, 24
JETS = 6
LOG_ITEMS, NEGATIVES = 20_000, 100


class Task(NamedTuple):
    files: list[str]
    # A file in the folder that takes the outputs.
    output: str
    embeddings: str
    # The rows in one of the input's row groups, which is a good batch for the peers.
    group_rows: int
