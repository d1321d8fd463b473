load("//tools/bazel:rules.bzl", "cc_module", "fgc_test")

package(default_visibility = ["//:above_compiler"])

cc_module(
    name = "registry",
    srcs = [
        "activations.cc",
        "attention.cc",
        "collectives.cc",
        "convolutions.cc",
        "creation.cc",
        "ctc.cc",
        "effects.cc",
        "elementwise.cc",
        "environments.cc",
        "gathers.cc",
        "grid_sampling.cc",
        "higher_order.cc",
        "losses.cc",
        "matmul.cc",
        "norm_gradients.cc",
        "norm_scaling.cc",
        "normalization.cc",
        "optimizers.cc",
        "overflow.cc",
        "padding.cc",
        "pooling.cc",
        "python_numbers.cc",
        "random.cc",
        "recurrent.cc",
        "reductions.cc",
        "reshaping.cc",
        "resizing.cc",
        "scans_and_sorts.cc",
        "scatters.cc",
        "sequences.cc",
        "shape_functors.cc",
        "slicing.cc",
        "sparse_optimizers.cc",
        "tuple_indices.cc",
    ],
    hdrs = ["families.h"],
    deps = [
        ":annotations",
        ":derived",
        ":indices",
        ":no_axis",
        ":windows",
        "//compiler/base:limits",
        "//compiler/ir:closure_table",
        "//compiler/ir:core_types",
        "//compiler/math:collectives",
        "//compiler/math:composites",
        "//compiler/math:convolution",
        "//compiler/math:mathematics",
        "//compiler/math:optimizers",
        "//compiler/ops:aliasing_forms",
        "//compiler/ops:decomposition",
        "//compiler/ops:lowering_call",
        "//compiler/ops:operator",
        "//compiler/ops:pointwise",
        "@env//:abseil",
    ],
)

cc_module(
    name = "indices",
    deps = ["//compiler/ops:lowering_call"],
)

cc_module(
    name = "no_axis",
)

cc_module(
    name = "windows",
    deps = [
        "//compiler/math:convolution",
        "//compiler/ops:lowering_call",
    ],
)

cc_module(
    name = "annotations",
)

cc_module(
    name = "derived",
    deps = ["@env//:abseil"],
)

cc_module(
    name = "graph_ops",
    deps = ["//compiler/ir:module"],
)

cc_module(
    name = "traits",
    deps = [
        ":derived",
        "@env//:abseil",
    ],
)

fgc_test(
    name = "traits_test",
    deps = [
        ":graph_ops",
        ":registry",
        ":traits",
    ],
)
