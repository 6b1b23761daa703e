"""When --device auto takes a GPU."""

import pytest

from seqtool.engine import auto


@pytest.mark.parametrize(
    ("millions", "cores", "writes_parquet", "repays"),
    [
        (10, 2, True, False),
        (200, 16, True, False),
        (200, 2, True, True),
        (4000, 16, True, True),
        (2000, 16, False, False),
    ],
)
def test_auto_judges_by_the_job_and_the_cores(millions, cores, writes_parquet, repays):
    load = auto.Workload(millions * 10**6, 4 * millions * 10**6, writes_parquet)
    assert auto.gpu_repays([], load, cores) == repays


def test_short_rows_repay_a_gpu_sooner():
    load = auto.Workload(10**8, 4 * 10**8, True)
    assert [auto.gpu_repays([], load._replace(rows=rows), 2) for rows in (10**5, 10**8 // 8)] == [False, True]
