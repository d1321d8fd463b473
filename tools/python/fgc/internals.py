"""What fgc needs of MindSpore beyond its public names. The tests of a release check each against real MindSpore."""

import mindspore as ms
from mindspore.boost import boost as boost_module
from mindspore.common.dtype import _dtype_to_nptype as numpy_type_of  # The public one logs a warning.
from mindspore.common.hook_handle import _hook_version as count_hook_changes
from mindspore.common.seed import _get_graph_seed as next_operator_seed
from mindspore.nn.cell import _cell_graph_executor as cell_compiler
from mindspore.nn.cell import _generate_dyn_compile_args as with_declared_inputs
from mindspore.nn.cell import _pynative_executor as eager_executor
from mindspore.parallel._auto_parallel_context import auto_parallel_context

__all__ = [
    "GradientFunction",
    "boost_module",
    "cell_compiler",
    "count_hook_changes",
    "current_mode",
    "data_address",
    "eager_executor",
    "graph_executor",
    "next_operator_seed",
    "numpy_type_of",
    "parallel_context",
    "with_declared_inputs",
]

graph_executor = cell_compiler._graph_executor
GradientFunction = ms._Function
parallel_context = auto_parallel_context()
# The public ways to ask these take several times as long, and every call asks.
current_mode = ms.context._get_mode
data_address = ms.Tensor._data_ptr
