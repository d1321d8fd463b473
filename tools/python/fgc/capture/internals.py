"""What capture needs of MindSpore beyond its public names. All of it came with, or before, `MsDispatchMode`."""

from mindspore import _c_expression as extension
from mindspore._c_expression.amp import get_curr_amp_strategy as amp_strategy
from mindspore.common._tensor_cpp_method import tensor_cpp_methods as OPERATOR_METHODS
from mindspore.ops.auto_generate import pyboost_inner_prim as inner_primitives
from mindspore.ops.composite.base import _Vmap as Vmap

from ..internals import eager_executor

__all__ = [
    "OPERATOR_METHODS",
    "NativeTensor",
    "Vmap",
    "amp_strategy",
    "eager_executor",
    "extension",
    "inner_primitives",
    "modes",
    "records_gradients",
    "shallow_copy",
    "share_memory",
    "tag",
    "tag_of",
    "wait",
]

# The base of `Tensor`. Capture patches only `Tensor`, so these methods are always MindSpore's own.
NativeTensor = extension.TensorPy
shallow_copy = NativeTensor._make_subclass
# Gives a tensor another's memory, and leaves its place in the record for gradients.
share_memory = NativeTensor.data.__set__
# A tag stays with a tensor through MindSpore's C++, which makes a new Python object of it at every turn.
tag, tag_of = NativeTensor._set_user_data, NativeTensor._get_user_data

modes = extension._DispatchGuardStack
records_gradients = eager_executor._executor.requires_grad
wait = eager_executor._executor.sync
