"""Element types, under the names that MindSpore and NumPy share."""

from .intrinsics import Value, dtype_named

__all__ = """
bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64 half single double
""".split()

bool_ = dtype_named("bool")
int8, int16, int32, int64 = dtype_named("i8"), dtype_named("i16"), dtype_named("i32"), dtype_named("i64")
uint8, uint16, uint32, uint64 = dtype_named("u8"), dtype_named("u16"), dtype_named("u32"), dtype_named("u64")
float16, bfloat16, float32, float64 = dtype_named("f16"), dtype_named("bf16"), dtype_named("f32"), dtype_named("f64")
half, single, double = float16, float32, float64

FLOATS = (float16, bfloat16, float32, float64)
BY_NAME = {
    "bool": bool_,
    "uint8": uint8,
    "int32": int32,
    "int64": int64,
    "float16": half,
    "float32": single,
    "float64": double,
}


def as_dtype(given: Value, default: Value) -> Value:
    if given is None:
        return default
    if isinstance(given, str):
        return BY_NAME[given]
    return int64 if given is int else float64 if given is float else bool_ if given is bool else given
