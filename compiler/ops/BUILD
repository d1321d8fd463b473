load("//tools/bazel:rules.bzl", "fgc_library")

package(default_visibility = ["//:above_compiler"])

fgc_library(
    name = "aliases",
    deps = [
        ":registry",
        "//compiler/ir:writes",
    ],
)

fgc_library(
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

fgc_library(
    name = "arrays",
    deps = ["//compiler/ir:builder"],
)

fgc_library(
    name = "call",
    deps = [
        ":operator",
        "//compiler/base:limits",
        "//compiler/ir:closure_table",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "indices",
    deps = [":lowering"],
)

fgc_library(
    name = "lowered",
    deps = [
        ":arrays",
        "//compiler/ir:abstract",
        "//compiler/ir:builder",
        "//compiler/ir:closure_table",
        "//compiler/ir:references",
    ],
)

fgc_library(
    name = "lowering",
    deps = [
        ":arrays",
        ":call",
        ":lowered",
        "//compiler/base:limits",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "mathematics",
    deps = [":arrays"],
)

fgc_library(
    name = "no_axis",
)

fgc_library(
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

fgc_library(
    name = "pointwise",
    deps = [
        ":recipe",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "recipe",
    deps = [
        ":lowering",
        "//compiler/ir:run_time_faults",
    ],
)

fgc_library(
    name = "registry",
    srcs = [
        "activations.cc",
        "control.cc",
        "convolutions.cc",
        "creation.cc",
        "effects.cc",
        "elementwise.cc",
        "environments.cc",
        "gathers.cc",
        "layout.cc",
        "losses.cc",
        "normalization.cc",
        "numbers.cc",
        "optimizers.cc",
        "ordering.cc",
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
    ],
    deps = [
        ":indices",
        ":lowering",
        ":mathematics",
        ":no_axis",
        ":operator",
        ":pointwise",
        ":recipe",
        ":windows",
        "//compiler/base:limits",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "windows",
    deps = [":lowering"],
)
