load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:above_compiler"])

cc_module(
    name = "application",
    deps = [
        ":lowering_call",
        ":operator",
        ":value_lowering",
        "//compiler/base:limits",
        "//compiler/ir:typed_graph",
        "//compiler/math:arrays",
        "@env//:abseil",
    ],
)

cc_module(
    name = "call",
    deps = [
        ":operator",
        "//compiler/base:limits",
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
        ":lowering_call",
        "//compiler/ir:closure_table",
        "//compiler/ir:run_time_errors",
        "@env//:abseil",
    ],
)

cc_module(
    name = "aliasing_forms",
    deps = [
        ":lowering_call",
        ":operator",
        "@env//:abseil",
    ],
)

cc_module(
    name = "lowering_call",
    deps = [
        ":call",
        ":value_lowering",
        "//compiler/base:limits",
        "//compiler/math:arrays",
        "//compiler/math:complex",
        "@env//:abseil",
    ],
)

cc_module(
    name = "value_lowering",
    deps = [
        "//compiler/ir:abstract",
        "//compiler/ir:builder",
        "//compiler/ir:closure_table",
        "//compiler/ir:references",
        "//compiler/math:complex",
    ],
)
