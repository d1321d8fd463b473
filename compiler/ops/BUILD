load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:above_compiler"])

cc_module(
    name = "aliases",
    deps = [
        ":registry",
        "//compiler/ir:writes",
    ],
)

cc_module(
    name = "application",
    deps = [
        ":lowered",
        ":lowering",
        ":operator",
        "//compiler/base:limits",
        "//compiler/ir:typed_graph",
        "@env//:abseil",
    ],
)

cc_module(
    name = "arrays",
    deps = ["//compiler/ir:builder"],
)

cc_module(
    name = "call",
    deps = [
        ":operator",
        "//compiler/base:limits",
        "//compiler/ir:closure_table",
        "@env//:abseil",
    ],
)

cc_module(
    name = "indices",
    deps = [":lowering"],
)

cc_module(
    name = "lowered",
    deps = [
        ":arrays",
        "//compiler/ir:abstract",
        "//compiler/ir:builder",
        "//compiler/ir:closure_table",
        "//compiler/ir:references",
    ],
)

cc_module(
    name = "lowering",
    deps = [
        ":arrays",
        ":call",
        ":lowered",
        "//compiler/base:limits",
        "@env//:abseil",
    ],
)

cc_module(
    name = "mathematics",
    deps = [":arrays"],
)

cc_module(
    name = "no_axis",
)

cc_module(
    name = "operator",
    deps = [
        "//compiler/base:diagnostic",
        "//compiler/base:limits",
        "//compiler/ir:abstract",
        "//compiler/ir:builder",
        "//compiler/ir:parser",
        "@env//:abseil",
    ],
)

cc_module(
    name = "pointwise",
    deps = [
        ":recipe",
        "@env//:abseil",
    ],
)

cc_module(
    name = "recipe",
    deps = [
        ":lowering",
        "//compiler/ir:run_time_faults",
    ],
)

cc_module(
    name = "registry",
    srcs = [
        "activations.cc",
        "collectives.cc",
        "control.cc",
        "convolutions.cc",
        "creation.cc",
        "ctc.cc",
        "effects.cc",
        "elementwise.cc",
        "environments.cc",
        "gathers.cc",
        "grid_sampling.cc",
        "layout.cc",
        "losses.cc",
        "norm_gradients.cc",
        "norm_scaling.cc",
        "normalization.cc",
        "numbers.cc",
        "optimizers.cc",
        "ordering.cc",
        "overflow.cc",
        "padding.cc",
        "pooling.cc",
        "products.cc",
        "random.cc",
        "recurrent.cc",
        "reductions.cc",
        "resizing.cc",
        "scatters.cc",
        "sequences.cc",
        "shape_functors.cc",
        "slicing.cc",
        "sparse_optimizers.cc",
        "tuple_indices.cc",
    ],
    hdrs = ["optimizers.h"],
    deps = [
        ":composites",
        ":convolving",
        ":indices",
        ":lowering",
        ":mathematics",
        ":no_axis",
        ":operator",
        ":pointwise",
        ":recipe",
        ":windows",
        "//compiler/base:limits",
        "//compiler/ir:builder",
        "//compiler/ir:collective",
        "//compiler/ir:core_types",
        "@env//:abseil",
    ],
)

cc_module(
    name = "windows",
    deps = [":lowering"],
)

cc_module(
    name = "composites",
    deps = [":mathematics"],
)

cc_module(
    name = "convolving",
    deps = [":windows"],
)
