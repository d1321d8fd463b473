load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:above_analysis"])

cc_module(
    name = "dataflow",
    deps = [
        "//compiler/ir:references",
        "//compiler/ir:typed_graph",
        "//compiler/ops:call",
        "//compiler/primitives:graph_ops",
        "//compiler/primitives:registry",
        "//compiler/primitives:traits",
        "@env//:abseil",
    ],
)

cc_module(
    name = "lint",
    srcs = [
        "data_dependent_control.cc",
        "numerics.cc",
        "unordered_reads.cc",
        "usage.cc",
    ],
    deps = [
        ":dataflow",
        "//compiler/frontend:graph_names",
        "//compiler/primitives:draws",
        "//compiler/primitives:graph_ops",
        "//compiler/primitives:registry",
        "//compiler/specializer:closure_conversion",
        "@env//:abseil",
    ],
)

cc_module(
    name = "valid_sizes",
    deps = [
        "//compiler/base:diagnostic",
        "//compiler/ir:module",
        "//compiler/specializer",
        "@env//:abseil",
    ],
)
