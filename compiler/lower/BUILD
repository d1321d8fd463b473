load("//tools/bazel:rules.bzl", "cc_module", "fgc_test")

package(default_visibility = ["//:above_compiler"])

cc_module(
    name = "lower",
    deps = [
        ":outlining",
        ":structure",
        "//compiler/base:diagnostic",
        "//compiler/base:limits",
        "//compiler/ir:core_ops",
        "//compiler/ir:module",
        "//compiler/ir:typed_graph",
        "//compiler/math:complex",
        "//compiler/ops:application",
        "//compiler/primitives:registry",
        "@env//:abseil",
    ],
)

cc_module(
    name = "outlining",
    deps = [
        "//compiler/base:graph_algorithms",
        "//compiler/ir:typed_graph",
    ],
)

cc_module(
    name = "structure",
    deps = ["//compiler/base:graph_algorithms"],
)

fgc_test(
    name = "structure_test",
    deps = [":structure"],
)
