"""What a run to one file loads."""

import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq

ONLY_FOR_OTHER_OUTPUTS = {
    *("seqtool.shards", "seqtool.datasets.output_set", "seqtool.datasets.parts"),
    *("seqtool.storage.swap", "seqtool.storage.unfinished", "seqtool.storage.direct_io", "seqtool.storage.s3"),
}


def test_a_run_to_one_file_loads_nothing_for_sets_or_folders(tmp_path):
    pq.write_table(pa.table({"x": [[1, 2]]}), tmp_path / "in.parquet")
    script = "import seqtool, sys; seqtool.Chain.parse('reverse').run('in.parquet', 'out.parquet'); print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split())
    assert "seqtool.storage.commit" in modules and not modules & ONLY_FOR_OTHER_OUTPUTS
