load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:above_analysis"])

cc_module(
    name = "estimate",
    deps = [
        ":options",
        "//compiler/ir:collective",
        "//compiler/ir:core_ops",
        "//compiler/ir:flops",
        "//compiler/ir:module",
        "//compiler/partition:operations",
        "//compiler/pipeline",
        "//compiler/schedule:stages",
    ],
)

cc_module(
    name = "options",
    deps = [
        "//compiler/frontend:checkpoint",
        "//compiler/partition:buckets",
    ],
)

cc_module(
    name = "plan",
    deps = [
        ":estimate",
        ":options",
        ":search",
        ":strategies",
        "//compiler/ir:typed_graph",
        "//compiler/partition:annotation",
        "//compiler/partition:propagation",
        "//compiler/partition:sharding",
        "//compiler/pipeline",
        "//compiler/pipeline:runner",
        "@env//:abseil",
    ],
)

cc_module(
    name = "search",
    deps = [
        ":options",
        "//compiler/partition:annotation",
        "//compiler/partition:sharding",
    ],
)

cc_module(
    name = "strategies",
    deps = [
        ":options",
        "//compiler/base:limits",
        "//compiler/partition:operations",
        "//compiler/primitives:traits",
        "@env//:abseil",
    ],
)
