load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:above_compiler"])

cc_module(
    name = "axis_map",
    deps = [
        "//compiler/ir:core_ops",
        "//compiler/ir:module",
    ],
)

cc_module(
    name = "buckets",
    deps = [
        ":sharding",
        "//compiler/ir:collective",
        "//compiler/ir:core_ops",
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
    ],
)

cc_module(
    name = "partition",
    deps = [
        ":propagation",
        ":redistribution",
        ":sharding",
        "//compiler/ir:core_ops",
        "//compiler/ir:rewriter",
        "//compiler/math:arrays",
        "//compiler/passes:wrapper",
    ],
)

cc_module(
    name = "propagation",
    deps = [
        ":axis_map",
        ":redistribution",
        ":sharding",
        "//compiler/ir:core_ops",
        "//compiler/ir:uses",
    ],
)

cc_module(
    name = "redistribution",
    deps = [
        ":sharding",
        "//compiler/ir:builder",
        "//compiler/ir:core_ops",
        "//compiler/math:arrays",
        "//compiler/math:collectives",
    ],
)

cc_module(
    name = "sharding",
    deps = ["//compiler/ir:module"],
)

cc_module(
    name = "annotation",
    deps = [
        ":operations",
        ":propagation",
        ":sharding",
        "//compiler/ir:core_ops",
        "//compiler/ir:rewriter",
    ],
)

cc_module(
    name = "operations",
    deps = [
        ":axis_map",
        ":propagation",
        "//compiler/ir:core_ops",
        "//compiler/ir:flops",
        "//compiler/lower",
        "@env//:boost",
    ],
)
