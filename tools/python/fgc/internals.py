"""What fgc needs of MindSpore beyond its public names. The tests of a release check each against real MindSpore."""

import mindspore as ms
from mindspore.common.dtype import _dtype_to_nptype as numpy_type_of  # The public one logs a warning.
from mindspore.common.hook_handle import _hook_version as count_hook_changes
from mindspore.common.seed import _get_graph_seed as next_operator_seed
from mindspore.nn.cell import _cell_graph_executor as cell_compiler
from mindspore.nn.cell import _generate_dyn_compile_args as with_declared_inputs
from mindspore.nn.cell import _pynative_executor as eager_executor

__all__ = [
    "GradientFunction",
    "cell_compiler",
    "count_hook_changes",
    "current_mode",
    "data_address",
    "eager_executor",
    "graph_executor",
    "next_operator_seed",
    "numpy_type_of",
    "with_declared_inputs",
]

graph_executor = cell_compiler._graph_executor
GradientFunction = ms._Function
# The public ways to ask these take several times as long, and every call asks.
current_mode = ms.context._get_mode
data_address = ms.Tensor._data_ptr
