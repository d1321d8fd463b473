"""The classes of mindspore.ops, whose constructors take attributes and whose instances take operands."""

from .cells import differentiate
from .intrinsics import Value, dtype_of, fail, hand_over, infer, is_tensor, known, note_shard, suspect, unknown

# The attributes that each constructor takes by position. Only these have fgc's operands, in fgc's order.
ATTRIBUTES = {
    "MatMul BatchMatMul": "transpose_a transpose_b",
    "ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceAll ReduceAny": "keep_dims",
    "Concat Stack Unstack Softmax LogSoftmax Squeeze L2Normalize": "axis",
    "Argmax Argmin": "axis output_type",
    "ArgMaxWithValue ArgMinWithValue": "axis keep_dims",
    "Split": "axis output_num",
    "Pad": "paddings",
    "OneHot": "axis",
    "BroadcastTo": "shape",
    "TopK": "sorted",
    "LayerNorm": "begin_norm_axis begin_params_axis epsilon",
    "ResizeNearestNeighbor": "size align_corners",
    "Conv2D": "out_channel kernel_size mode pad_mode pad stride dilation group",
    "MaxPool AvgPool": "kernel_size strides pad_mode",
    "StridedSlice": "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask",
    "Abs Add AddN Assign AssignAdd BiasAdd Cast Div Equal Exp ExpandDims Flatten Floor Gather GatherD GatherNd "
    "GeLU Greater Less Log MaskedFill MaskedSelect Maximum Minimum Mul Neg NonZero NotEqual Ones OnesLike Pow "
    "RealDiv ReLU ReLU6 Reshape Rsqrt Select Shape Sigmoid Slice SoftmaxCrossEntropyWithLogits "
    "SparseSoftmaxCrossEntropyWithLogits Sqrt Square Sub Tanh TensorScatterAdd TensorScatterUpdate Tile Transpose "
    "Unique Zeros ZerosLike": "",
}
POSITIONS = {primitive: names.split() for primitives, names in ATTRIBUTES.items() for primitive in primitives.split()}


# Attributes that change no type.
HINTS = "primitive_target recompute fusion skip_redistribution side_effect_mem is_grad".split()


class Primitive:
    def __init__(self, primitive: str, values: Value, attributes: Value) -> None:
        self._primitive, self._attributes = primitive, attributes
        names = POSITIONS.get(primitive, [])
        self._is_modelled = primitive in POSITIONS and len(values) <= len(names)
        for name, value in zip(names, values):
            attributes[name] = value

    def shard(self, in_strategy: Value = None, out_strategy: Value = None) -> Value:
        note_shard(self._primitive, in_strategy)
        return self

    def add_prim_attr(self, name: str, value: Value) -> Value:
        self._attributes[name] = value
        return self

    def __call__(self, *operands: Value) -> Value:
        if self._primitive == "DType":
            return dtype_of(operands[0])
        understood = POSITIONS.get(self._primitive, []) + HINTS
        if (self._primitive == "Unstack" and len(operands) > 1) or (known(operands[0]) and operands[0] is None):
            return unknown()
        if not self._is_modelled or any([name not in understood for name in self._attributes]):
            hand_over(operands)
            return infer(self._primitive, *unknown())
        return infer(self._primitive, *operands, **self._attributes)


def primitive_class(name: str) -> Value:
    def make(*values: Value, **attributes: Value) -> Value:
        if any([is_tensor(value) for value in values]):
            advice = (
                f"make the primitive first and then call it, as in {name}()(x), or use the function of mindspore.ops"
            )
            report = fail if name in POSITIONS else suspect
            return report("bad-argument", "is a class, whose constructor takes attributes and not tensors", advice)
        if name not in POSITIONS:
            hand_over(values, attributes.values())
        return Primitive("Add" if name == "TensorAdd" else name, values, attributes)

    return make if name.lower() != name else unknown()


class GradOperation:
    def __init__(self, get_all: bool = False, get_by_list: bool = False, sens_param: bool = False) -> None:
        self._extra = 1 if sens_param else 0

    def __call__(self, function: Value, weights: Value = None) -> Value:
        def gradient(*arguments: Value) -> Value:
            differentiate(function, arguments[: len(arguments) - self._extra], {})
            return unknown()

        return gradient
