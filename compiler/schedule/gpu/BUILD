load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:above_compiler"])

cc_module(
    name = "geometry",
    deps = [
        ":kernel_schedule",
        "//compiler/ir:core_ops",
        "//compiler/schedule:copies",
        "//compiler/schedule:kernel",
        "@env//:abseil",
    ],
)

cc_module(
    name = "kernel_schedule",
    deps = ["//compiler/schedule:target"],
)

cc_module(
    name = "launches",
    deps = [
        ":scalar_placement",
        "//compiler/schedule:plan",
    ],
)

cc_module(
    name = "lowering",
    deps = [
        "//compiler/schedule:contraction",
        "//compiler/schedule:policy",
    ],
)

cc_module(
    name = "policy",
    deps = [
        ":kernel_order",
        ":legalization",
        ":lowering",
        ":scheduler",
        "//compiler/schedule:accesses",
        "//compiler/schedule:policy",
        "//compiler/schedule/host:policy",
    ],
)

cc_module(
    name = "scalar_placement",
    deps = [
        "//compiler/ir:core_ops",
        "//compiler/schedule:indexer",
        "//compiler/schedule:plan",
    ],
)

cc_module(
    name = "scheduler",
    deps = [
        ":kernel_scheduler",
        ":launches",
        "//compiler/schedule:barriers",
        "//compiler/schedule:plan",
        "//compiler/schedule:policy",
    ],
)

cc_module(
    name = "tiling",
    deps = [
        ":geometry",
        ":kernel_schedule",
    ],
)

cc_module(
    name = "kernel_scheduler",
    deps = [
        ":product_scheduler",
        "//compiler/ir:core_ops",
    ],
)

cc_module(
    name = "legalization",
    deps = [
        "//compiler/ir:core_ops",
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
        "//compiler/math:arrays",
        "//compiler/math:collectives",
        "//compiler/math:mathematics",
    ],
)

cc_module(
    name = "library",
    deps = [":operands"],
)

cc_module(
    name = "operands",
    deps = [
        ":geometry",
        "//compiler/ir:core_ops",
        "//compiler/ir:core_types",
        "//compiler/schedule:attention_geometry",
    ],
)

cc_module(
    name = "product_scheduler",
    deps = [
        ":geometry",
        ":library",
        ":size_classes",
        ":tiling",
        "//compiler/ir:core_ops",
        "//compiler/schedule:contraction",
        "@env//:abseil",
    ],
)

cc_module(
    name = "size_classes",
    deps = [
        ":geometry",
        "//compiler/base:limits",
        "//compiler/schedule:kernel",
    ],
)

cc_module(
    name = "kernel_order",
    deps = ["//compiler/schedule:plan"],
)
