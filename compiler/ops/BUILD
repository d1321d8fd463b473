load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:above_compiler"])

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
    name = "call",
    deps = [
        ":operator",
        "//compiler/base:limits",
        "//compiler/ir:closure_table",
        "@env//:abseil",
    ],
)

cc_module(
    name = "lowered",
    deps = [
        "//compiler/ir:abstract",
        "//compiler/ir:builder",
        "//compiler/ir:closure_table",
        "//compiler/ir:references",
        "//compiler/math:arrays",
    ],
)

cc_module(
    name = "lowering",
    deps = [
        ":call",
        ":lowered",
        "//compiler/base:limits",
        "//compiler/math:arrays",
        "@env//:abseil",
    ],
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
        ":decomposition",
        "@env//:abseil",
    ],
)

cc_module(
    name = "decomposition",
    deps = [
        ":lowering",
        "//compiler/ir:run_time_errors",
    ],
)
