load("//tools/bazel:rules.bzl", "cc_module", "fgc_test")

package(default_visibility = ["//:above_compiler"])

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
        ":annotations",
        ":derived",
        ":indices",
        ":no_axis",
        ":windows",
        "//compiler/base:limits",
        "//compiler/ir:builder",
        "//compiler/ir:core_types",
        "//compiler/math:collectives",
        "//compiler/math:composites",
        "//compiler/math:convolution",
        "//compiler/math:mathematics",
        "//compiler/ops:decomposition",
        "//compiler/ops:lowering",
        "//compiler/ops:operator",
        "//compiler/ops:pointwise",
        "@env//:abseil",
    ],
)

cc_module(
    name = "indices",
    deps = ["//compiler/ops:lowering"],
)

cc_module(
    name = "no_axis",
)

cc_module(
    name = "windows",
    deps = [
        "//compiler/math:convolution",
        "//compiler/ops:lowering",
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
