// The ops of the IR, and the one table of their traits. docs/ir.md gives each core op's meaning.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace fgc {

// Nothing depends on the order, except that kOpTraits follows it. Switches over this have no `default`, so the C++
// compiler lists the work for a new op.
enum class OpKind : uint8_t {
  kPrimitive,
  kApply,
  kNeg,
  kAbs,
  kFloor,
  kSqrt,
  kExp,
  kLog,
  kSin,
  kCos,
  kTanh,
  kErf,
  kErfc,
  kNot,
  kCast,
  kAdd,
  kSub,
  kMul,
  kDiv,
  kRem,
  kPow,
  kAtan2,
  kMax,
  kMin,
  kAnd,
  kOr,
  kXor,
  kShl,
  kShr,
  kEq,
  kNe,
  kLt,
  kLe,
  kSelect,
  kBroadcast,
  kTranspose,
  kReshape,
  kSlice,
  kWindow,
  kPad,
  kGather,
  kConcat,
  kMaterialize,
  kShard,
  kMark,
  kIota,
  kComposite,
  kReduce,
  kScan,
  kSort,
  kContract,
  kConvolution,
  kScatter,
  kUpdate,
  kCheck,
  kPrint,
  kCollective,
  kPack,
  kUnpack,
  kCall,
  kBlock,
  kLoop,
  kSwitch,
  kExit,
  kRepeat,
  kUnreachable,
  kReturn,
};

enum class OpClass : uint8_t {
  kGraph,        // MindSpore's primitives, and calls of values.
  kElementwise,  // Each element of the result depends on the same element of each operand.
  kView,         // Index maps that only change how one operand is addressed.
  kIndexMap,     // Other ops whose every element is an element of an operand.
  kAnnotation,   // The result is the operand. The op only tells a later pass something about it.
  kStructured,   // The other pure functions of tensors.
  kEffect,       // Ops that are not pure functions of tensors.
  kControl,      // Ops with regions.
  kTerminator,   // Each region ends in one. Only `return` is also a graph op.
};

// The dtypes that an elementwise op takes.
enum class OpDomain : uint8_t {
  kAny,
  kNumbers,  // All but bool.
  kFloats,
  kIntegers,
  kBits,  // Integers and bool.
  kBools,
};

struct OpTraits {
  enum Family : uint8_t {
    kOther,
    kPolynomial,      // Cheap, and symbolic indices can follow it.
    kTranscendental,  // It takes many instructions.
    kComparison,      // Its result is bool.
  };

  OpKind kind;
  std::string_view name;
  OpClass op_class;
  // The rest is for elementwise ops.
  int arity = 0;
  OpDomain domain = OpDomain::kAny;
  Family family = kOther;
};

inline constexpr auto kOpTraits = std::to_array<OpTraits>({
    {OpKind::kPrimitive, "primitive", OpClass::kGraph},
    {OpKind::kApply, "apply", OpClass::kGraph},
    {OpKind::kNeg, "neg", OpClass::kElementwise, 1, OpDomain::kNumbers},
    {OpKind::kAbs, "abs", OpClass::kElementwise, 1, OpDomain::kNumbers},
    {OpKind::kFloor, "floor", OpClass::kElementwise, 1, OpDomain::kFloats},
    {OpKind::kSqrt, "sqrt", OpClass::kElementwise, 1, OpDomain::kFloats},
    {OpKind::kExp, "exp", OpClass::kElementwise, 1, OpDomain::kFloats, OpTraits::kTranscendental},
    {OpKind::kLog, "log", OpClass::kElementwise, 1, OpDomain::kFloats, OpTraits::kTranscendental},
    {OpKind::kSin, "sin", OpClass::kElementwise, 1, OpDomain::kFloats, OpTraits::kTranscendental},
    {OpKind::kCos, "cos", OpClass::kElementwise, 1, OpDomain::kFloats, OpTraits::kTranscendental},
    {OpKind::kTanh, "tanh", OpClass::kElementwise, 1, OpDomain::kFloats, OpTraits::kTranscendental},
    {OpKind::kErf, "erf", OpClass::kElementwise, 1, OpDomain::kFloats, OpTraits::kTranscendental},
    {OpKind::kErfc, "erfc", OpClass::kElementwise, 1, OpDomain::kFloats, OpTraits::kTranscendental},
    {OpKind::kNot, "not", OpClass::kElementwise, 1, OpDomain::kBools},
    {OpKind::kCast, "cast", OpClass::kElementwise, 1, OpDomain::kAny},
    {OpKind::kAdd, "add", OpClass::kElementwise, 2, OpDomain::kNumbers, OpTraits::kPolynomial},
    {OpKind::kSub, "sub", OpClass::kElementwise, 2, OpDomain::kNumbers, OpTraits::kPolynomial},
    {OpKind::kMul, "mul", OpClass::kElementwise, 2, OpDomain::kNumbers, OpTraits::kPolynomial},
    {OpKind::kDiv, "div", OpClass::kElementwise, 2, OpDomain::kNumbers},
    {OpKind::kRem, "rem", OpClass::kElementwise, 2, OpDomain::kNumbers},
    {OpKind::kPow, "pow", OpClass::kElementwise, 2, OpDomain::kFloats, OpTraits::kTranscendental},
    {OpKind::kAtan2, "atan2", OpClass::kElementwise, 2, OpDomain::kFloats, OpTraits::kTranscendental},
    {OpKind::kMax, "max", OpClass::kElementwise, 2, OpDomain::kNumbers},
    {OpKind::kMin, "min", OpClass::kElementwise, 2, OpDomain::kNumbers},
    {OpKind::kAnd, "and", OpClass::kElementwise, 2, OpDomain::kBits},
    {OpKind::kOr, "or", OpClass::kElementwise, 2, OpDomain::kBits},
    {OpKind::kXor, "xor", OpClass::kElementwise, 2, OpDomain::kIntegers},
    {OpKind::kShl, "shl", OpClass::kElementwise, 2, OpDomain::kIntegers},
    {OpKind::kShr, "shr", OpClass::kElementwise, 2, OpDomain::kIntegers},
    {OpKind::kEq, "eq", OpClass::kElementwise, 2, OpDomain::kAny, OpTraits::kComparison},
    {OpKind::kNe, "ne", OpClass::kElementwise, 2, OpDomain::kAny, OpTraits::kComparison},
    {OpKind::kLt, "lt", OpClass::kElementwise, 2, OpDomain::kAny, OpTraits::kComparison},
    {OpKind::kLe, "le", OpClass::kElementwise, 2, OpDomain::kAny, OpTraits::kComparison},
    {OpKind::kSelect, "select", OpClass::kElementwise, 3, OpDomain::kAny},
    {OpKind::kBroadcast, "broadcast", OpClass::kView},
    {OpKind::kTranspose, "transpose", OpClass::kView},
    {OpKind::kReshape, "reshape", OpClass::kView},
    {OpKind::kSlice, "slice", OpClass::kView},
    {OpKind::kWindow, "window", OpClass::kView},
    {OpKind::kPad, "pad", OpClass::kIndexMap},
    {OpKind::kGather, "gather", OpClass::kIndexMap},
    {OpKind::kConcat, "concat", OpClass::kIndexMap},
    {OpKind::kMaterialize, "materialize", OpClass::kAnnotation},
    {OpKind::kShard, "shard", OpClass::kAnnotation},
    {OpKind::kMark, "mark", OpClass::kAnnotation},
    {OpKind::kIota, "iota", OpClass::kStructured},
    {OpKind::kComposite, "composite", OpClass::kStructured},
    {OpKind::kReduce, "reduce", OpClass::kStructured},
    {OpKind::kScan, "scan", OpClass::kStructured},
    {OpKind::kSort, "sort", OpClass::kStructured},
    {OpKind::kContract, "contract", OpClass::kStructured},
    {OpKind::kConvolution, "convolution", OpClass::kStructured},
    {OpKind::kScatter, "scatter", OpClass::kStructured},
    {OpKind::kUpdate, "update", OpClass::kStructured},
    {OpKind::kCheck, "check", OpClass::kEffect},
    {OpKind::kPrint, "print", OpClass::kEffect},
    {OpKind::kCollective, "collective", OpClass::kEffect},
    {OpKind::kPack, "pack", OpClass::kEffect},
    {OpKind::kUnpack, "unpack", OpClass::kEffect},
    {OpKind::kCall, "call", OpClass::kEffect},
    {OpKind::kBlock, "block", OpClass::kControl},
    {OpKind::kLoop, "loop", OpClass::kControl},
    {OpKind::kSwitch, "switch", OpClass::kControl},
    {OpKind::kExit, "exit", OpClass::kTerminator},
    {OpKind::kRepeat, "repeat", OpClass::kTerminator},
    {OpKind::kUnreachable, "unreachable", OpClass::kTerminator},
    {OpKind::kReturn, "return", OpClass::kTerminator},
});

constexpr const OpTraits& TraitsOf(OpKind kind) { return kOpTraits[static_cast<size_t>(kind)]; }
constexpr OpClass ClassOf(OpKind kind) { return TraitsOf(kind).op_class; }

inline std::string_view Name(OpKind kind) { return TraitsOf(kind).name; }
std::optional<OpKind> ParseCoreOp(std::string_view name);

constexpr bool IsElementwise(OpKind kind) { return ClassOf(kind) == OpClass::kElementwise; }
constexpr bool IsPolynomial(OpKind kind) { return TraitsOf(kind).family == OpTraits::kPolynomial; }
constexpr bool IsTranscendental(OpKind kind) { return TraitsOf(kind).family == OpTraits::kTranscendental; }
constexpr bool IsComparison(OpKind kind) { return TraitsOf(kind).family == OpTraits::kComparison; }
constexpr bool IsView(OpKind kind) { return ClassOf(kind) == OpClass::kView; }
constexpr bool IsIndexMap(OpKind kind) { return IsView(kind) || ClassOf(kind) == OpClass::kIndexMap; }
constexpr bool IsAnnotation(OpKind kind) { return ClassOf(kind) == OpClass::kAnnotation; }
// A pure function of tensors, with one result.
constexpr bool IsTensorOp(OpKind kind) {
  return IsElementwise(kind) || IsIndexMap(kind) || IsAnnotation(kind) || ClassOf(kind) == OpClass::kStructured;
}
constexpr bool HasRegions(OpKind kind) { return ClassOf(kind) == OpClass::kControl; }
constexpr bool IsTerminator(OpKind kind) { return ClassOf(kind) == OpClass::kTerminator; }

// Labels for a switch that treats a whole group alike, as in `case FGC_ELEMENTWISE_OPS:`. op_kind.cc holds them to the
// table.
// clang-format off
#define FGC_ELEMENTWISE_OPS \
  OpKind::kNeg: case OpKind::kAbs: case OpKind::kFloor: case OpKind::kSqrt: case OpKind::kExp: case OpKind::kLog: \
  case OpKind::kSin: case OpKind::kCos: case OpKind::kTanh: case OpKind::kErf: case OpKind::kErfc: \
  case OpKind::kNot: case OpKind::kCast: case OpKind::kAdd: case OpKind::kSub: case OpKind::kMul: \
  case OpKind::kDiv: case OpKind::kRem: case OpKind::kPow: case OpKind::kAtan2: case OpKind::kMax: \
  case OpKind::kMin: case OpKind::kAnd: case OpKind::kOr: case OpKind::kXor: case OpKind::kShl: case OpKind::kShr: \
  case OpKind::kEq: case OpKind::kNe: case OpKind::kLt: case OpKind::kLe: case OpKind::kSelect
#define FGC_OTHER_TENSOR_OPS \
  OpKind::kBroadcast: case OpKind::kTranspose: case OpKind::kReshape: case OpKind::kSlice: case OpKind::kWindow: \
  case OpKind::kPad: case OpKind::kGather: case OpKind::kConcat: case OpKind::kMaterialize: case OpKind::kShard: \
  case OpKind::kMark: case OpKind::kIota: case OpKind::kComposite: case OpKind::kReduce: case OpKind::kScan: \
  case OpKind::kSort: case OpKind::kContract: case OpKind::kConvolution: case OpKind::kScatter: \
  case OpKind::kUpdate
#define FGC_NON_TENSOR_OPS \
  OpKind::kPrimitive: case OpKind::kApply: case OpKind::kCheck: case OpKind::kPrint: case OpKind::kCollective: \
  case OpKind::kPack: case OpKind::kUnpack: case OpKind::kCall: case OpKind::kBlock: case OpKind::kLoop: \
  case OpKind::kSwitch: case OpKind::kExit: case OpKind::kRepeat: case OpKind::kUnreachable: case OpKind::kReturn
#define FGC_TENSOR_OPS FGC_ELEMENTWISE_OPS: case FGC_OTHER_TENSOR_OPS
// clang-format on

// Ends fgc as a bug. It is for the cases of a switch that an earlier pass or the verifier has ruled out.
[[noreturn]] void UnexpectedOp(OpKind kind);

}  // namespace fgc
