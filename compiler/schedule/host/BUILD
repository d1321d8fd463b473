load("//tools/bazel:rules.bzl", "cc_module", "fgc_test")

package(default_visibility = ["//:above_compiler"])

cc_module(
    name = "geometry",
    deps = [
        "//compiler/ir:core_ops",
        "//compiler/ir:core_types",
        "//compiler/schedule:copies",
        "//compiler/schedule:kernel",
    ],
)

cc_module(
    name = "kernel_schedule",
    deps = [
        "//compiler/base:tensor",
        "//compiler/schedule:target",
    ],
)

cc_module(
    name = "lowering",
    deps = [
        ":pixel_grouping",
        ":winograd",
        "//compiler/base:limits",
        "//compiler/math:arrays",
        "//compiler/schedule:contraction",
        "//compiler/schedule:indexer",
    ],
)

cc_module(
    name = "pixel_grouping",
    deps = [
        "//compiler/ir:builder",
        "//compiler/math:mathematics",
        "@env//:abseil",
    ],
)

cc_module(
    name = "policy",
    deps = [
        ":lowering",
        ":scheduler",
        "//compiler/schedule:policy",
    ],
)

cc_module(
    name = "scheduler",
    deps = [
        ":geometry",
        ":tiling",
        "//compiler/base:limits",
        "//compiler/ir:core_ops",
        "//compiler/schedule:attention_geometry",
        "//compiler/schedule:barriers",
        "//compiler/schedule:contraction",
        "//compiler/schedule:plan",
        "//compiler/schedule:policy",
        "@env//:abseil",
    ],
)

cc_module(
    name = "tiling",
    deps = [
        ":kernel_schedule",
        "//compiler/schedule:policy",
    ],
)

fgc_test(
    name = "tiling_test",
    deps = [
        ":policy",
        ":tiling",
    ],
)

cc_module(
    name = "winograd",
    deps = [
        "//compiler/ir:builder",
        "//compiler/math:mathematics",
        "//compiler/schedule:target",
        "@env//:abseil",
    ],
)
