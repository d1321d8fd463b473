load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:above_compiler"])

cc_module(
    name = "blocks",
    deps = [
        ":channels",
        "//compiler/ir:builder",
        "//compiler/ir:core_ops",
        "//compiler/math:mathematics",
    ],
)

cc_module(
    name = "channels",
    deps = [
        "//compiler/ir:builder",
        "//compiler/math:mathematics",
    ],
)

cc_module(
    name = "layers",
    deps = [
        "//compiler/ir:core_ops",
        "//compiler/ir:core_types",
        "//compiler/ir:module",
        "//compiler/schedule:weight_folding",
    ],
)

cc_module(
    name = "observe",
    deps = [
        ":layers",
        "//compiler/ir:module",
        "//compiler/math:arrays",
        "//compiler/passes:wrapper",
    ],
)

cc_module(
    name = "quantize",
    deps = [
        ":blocks",
        ":channels",
        ":layers",
        "//compiler/ir:core_ops",
        "//compiler/ir:core_types",
        "//compiler/ir:module",
        "//compiler/math:mathematics",
        "//compiler/passes:wrapper",
        "@env//:abseil",
    ],
)

cc_module(
    name = "scale_folding",
    deps = [
        "//compiler/ir:core_ops",
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
        "//compiler/ir:uses",
        "//compiler/math:arrays",
        "//compiler/schedule:weight_folding",
    ],
)
