load("//tools/bazel:rules.bzl", "fgc_library", "fgc_test")

package(default_visibility = ["//:above_compiler"])

fgc_library(
    name = "lower",
    deps = [
        ":outlining",
        ":structure",
        "//compiler/base:diagnostic",
        "//compiler/base:limits",
        "//compiler/ir:module",
        "//compiler/ir:typed_graph",
        "//compiler/ops:application",
        "//compiler/ops:arrays",
        "//compiler/ops:registry",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "outlining",
    deps = [
        "//compiler/base:graph_algorithms",
        "//compiler/ir:typed_graph",
    ],
)

fgc_library(
    name = "structure",
    deps = ["//compiler/base:graph_algorithms"],
)

fgc_test(
    name = "structure_test",
    deps = [":structure"],
)
