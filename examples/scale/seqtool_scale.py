"""An example plug-in: the verb `scale`."""

import pyarrow as pa
import pyarrow.compute as pc

from seqtool.plugin import BatchVerb, Example, option


class Scale(BatchVerb):
    """Multiply a column of numbers."""

    name = "scale"
    examples = (Example("scale --by 2", {"weight": [1.0, 2.5]}, {"weight": [2.0, 5.0]}),)

    by: float = option("The factor.")
    column: str = option("The column to multiply.", default="weight", short="-c")

    def apply(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        scaled = pc.multiply(batch[self.column], self.by)
        return batch.set_column(batch.schema.get_field_index(self.column), self.column, scaled)
