load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:above_compiler"])

cc_module(
    name = "pass",
)

cc_module(
    name = "passes",
    deps = [
        ":pass",
        "//compiler/gradient:differentiate",
        "//compiler/lower",
        "//compiler/partition",
        "//compiler/partition:annotation",
        "//compiler/partition:buckets",
        "//compiler/passes:expand_composites",
        "//compiler/passes:finite_checks",
        "//compiler/passes:mixed_precision",
        "//compiler/passes:simplify",
        "//compiler/passes:weights_to_state",
        "//compiler/quantization:quantize",
        "//compiler/quantization:scale_folding",
        "//compiler/schedule:attention_streaming",
        "//compiler/schedule:contraction_lowering",
        "//compiler/schedule:embedding_folding",
        "//compiler/schedule:legalization",
        "//compiler/schedule:reduction_hoisting",
        "//compiler/schedule:sparse_gradients",
        "//compiler/schedule:split_k",
        "//compiler/schedule:table_sharing",
        "//compiler/schedule:weight_folding",
        "//compiler/schedule:widen_halves",
        "//compiler/training:exposed_rows",
        "//compiler/training:objective",
        "//compiler/training:served_weights",
        "//compiler/training:step",
        "//compiler/training:surrogate_step",
        "//compiler/training:transposed_weights",
    ],
)

cc_module(
    name = "pipeline",
    deps = [
        ":passes",
        ":runner",
        "//compiler/lower",
        "//compiler/partition",
        "//compiler/partition:annotation",
        "//compiler/partition:buckets",
        "//compiler/passes:mixed_precision",
        "//compiler/quantization:quantize",
        "//compiler/schedule:target",
        "//compiler/schedule:weight_folding",
        "//compiler/specializer",
        "//compiler/training:exposed_rows",
        "//compiler/training:objective",
        "//compiler/training:served_weights",
        "//compiler/training:step",
        "//compiler/training:transposed_weights",
    ],
)

cc_module(
    name = "preconditions",
    deps = [
        ":pass",
        "//compiler/base:diagnostic",
        "//compiler/base:limits",
        "//compiler/ir:core_ops",
        "//compiler/ir:module",
        "//compiler/math:composites",
        "//compiler/partition:propagation",
        "//compiler/partition:sharding",
        "@env//:abseil",
    ],
)

cc_module(
    name = "runner",
    deps = [
        ":pass",
        "//compiler/base:diagnostic",
        "//compiler/base:log",
        "//compiler/ir:module",
        "//compiler/ir:verifier",
        "@env//:abseil",
    ],
)

# A test checks that `fgc opt` offers every pass that this declares.
exports_files(
    ["passes.h"],
    visibility = ["//tests/e2e:__pkg__"],
)
