load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:above_analysis"])

cc_module(
    name = "operators",
    deps = [
        "//compiler/ir:core_ops",
        "//compiler/ir:core_types",
        "//compiler/lower",
        "//compiler/partition:axis_map",
        "//compiler/partition:propagation",
        "@env//:boost",
    ],
)

cc_module(
    name = "annotation",
    deps = [
        ":strategies",
        "//compiler/ir:core_ops",
        "//compiler/ir:rewriter",
        "//compiler/partition:propagation",
        "//compiler/passes:simplify",
    ],
)

cc_module(
    name = "estimate",
    deps = [
        ":operators",
        ":options",
        "//compiler/gradient:activity",
        "//compiler/gradient:differentiate",
        "//compiler/ir:collective",
        "//compiler/ir:core_ops",
        "//compiler/math:arrays",
        "//compiler/partition",
        "//compiler/passes:expand_composites",
        "//compiler/passes:simplify",
        "//compiler/passes:wrapper",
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
        ":annotation",
        ":estimate",
        ":options",
        ":search",
        "//compiler/ir:typed_graph",
        "//compiler/partition:propagation",
        "//compiler/partition:sharding",
        "//compiler/passes:expand_composites",
        "//compiler/passes:simplify",
        "@env//:abseil",
    ],
)

cc_module(
    name = "search",
    deps = [
        ":strategies",
        "//compiler/partition:sharding",
    ],
)

cc_module(
    name = "strategies",
    deps = [
        ":operators",
        ":options",
        "//compiler/base:limits",
        "//compiler/primitives:traits",
        "@env//:abseil",
    ],
)
