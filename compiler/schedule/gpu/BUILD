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
        "//compiler/schedule:indexer",
        "//compiler/schedule:policy",
    ],
)

cc_module(
    name = "policy",
    deps = [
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
        ":geometry",
        ":launches",
        ":tiling",
        "//compiler/base:limits",
        "//compiler/ir:core_ops",
        "//compiler/ir:core_types",
        "//compiler/schedule:barriers",
        "//compiler/schedule:plan",
        "//compiler/schedule:policy",
        "@env//:abseil",
    ],
)

cc_module(
    name = "tiling",
    deps = [":kernel_schedule"],
)
