import random

from seqtool.runtime.spill import SpillFile


def test_discarded_ranges_are_used_again_and_live_ones_stay_whole(tmp_path):
    file, live, draw = SpillFile(str(tmp_path)), {}, random.Random(0)
    for _ in range(3000):
        if len(live) > 20:
            offset = draw.choice(list(live))
            found = bytearray(len(live[offset]))
            file.read_into([found], offset)
            assert found == live.pop(offset)
            file.discard(offset, len(found))
        data = draw.randbytes(draw.randint(2, 100))
        live[file.append([data[:1], b"", data[1:]])] = data
    assert file.size < 3 * 21 * 100
