"""What each stage declares that it depends on, and running a shard from its true row numbers."""

import pyarrow as pa
import pytest

from seqtool import Chain
from seqtool.data.types import ColumnType, Schema
from seqtool.options.run import RunOptions
from seqtool.plan.plan import make_plan

SCHEMA = Schema({"x": ColumnType(pa.int64(), True, (2,))}, {}, {})


@pytest.mark.parametrize(
    ("step", "scope"),
    [
        ("pad --to 4", "row"),
        ("window --size 2", "row"),
        ("filter --where 'len(x) > 1'", "row"),
        ("mask --mode upper --axis 2", "row"),
        ("filter --where 'len(x) > 1' --indices-as i", "numbered"),
        ("filter --where 'pos(x) < row()'", "numbered"),
        ("set 'n=sum(x + row())'", "numbered"),
        ("set 'n=randint(0, 9)'", "numbered"),
        ("mask --mode upper", "numbered"),
        ("mask --where 'pos(x) == row()'", "numbered"),
        ("head -n 1", "numbered"),
        ("pack --to 4", "file"),
        ("roll --axis 0 --by 1", "dataset"),
        ("mask --mode upper --axis 2 --flat", "dataset"),
        ("gather-pad --before 1", "dataset"),
    ],
)
def test_a_step_declares_its_widest_scope(step, scope):
    stages = make_plan(Chain.parse(step).verbs, SCHEMA, RunOptions()).stages
    assert max((stage.scope for stage in stages), key=["row", "numbered", "file", "dataset"].index) == scope
