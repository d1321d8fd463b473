"""mindspore.dataset, for data that the script makes in memory. Only the first row is known."""

from .intrinsics import Value, dtype_of, hand_over, in_mindspore, is_tensor, known, shape_of, tensor, unknown
from .prelude import inert

__all__ = ["GeneratorDataset", "NumpySlicesDataset"]


class Dataset:
    def __init__(self, columns: Value, rows: Value) -> None:
        self._first_item, self._rows = list(columns), rows

    def batch(self, batch_size: Value, drop_remainder: bool = False) -> Value:
        size = self._rows if known(self._rows) and self._rows < batch_size else batch_size
        columns = [tensor((size, *shape_of(column)), dtype_of(column), column) for column in self._first_item]
        return Dataset(columns, unknown())

    def shuffle(self, buffer_size: Value) -> Value:
        return self

    def repeat(self, count: Value = None) -> Value:
        return Dataset(self._first_item, unknown())

    def create_tuple_iterator(self, *, num_epochs: Value = -1) -> Value:
        return self

    get_dataset_size = get_batch_size = get_col_names = output_shapes = output_types = create_dict_iterator = inert


def NumpySlicesDataset(data: Value, column_names: Value = None, *, shuffle: Value = None) -> Value:
    if isinstance(data, dict):
        columns: Value = data.values() if column_names is None or list(column_names) == list(data) else unknown()
    else:
        columns = data if isinstance(data, tuple) else (data,)
    return Dataset([tensor(shape_of(column)[1:], dtype_of(column), column) for column in columns], len(columns[0]))


def GeneratorDataset(
    source: Value, column_names: Value = None, *, num_parallel_workers: Value = 1, shuffle: Value = None
) -> Value:
    row = source[0]
    if not known(row):
        return hand_over(source)
    return Dataset([in_mindspore(column) for column in ((row,) if is_tensor(row) else row)], len(source))
