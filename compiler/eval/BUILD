load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:above_compiler"])

cc_module(
    name = "elementwise",
    cxxopts = ["-O2"],
    deps = [
        "//compiler/base:tensor",
        "//compiler/ir:op_kind",
    ],
)

cc_module(
    name = "evaluate",
    cxxopts = ["-O2"],
    deps = [
        ":elementwise",
        "//compiler/base:tensor",
        "//compiler/ir:core_ops",
        "//compiler/ir:core_types",
        "//compiler/ir:module",
    ],
)
