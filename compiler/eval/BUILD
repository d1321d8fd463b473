load("//tools/bazel:rules.bzl", "fgc_library")

package(default_visibility = ["//:above_compiler"])

fgc_library(
    name = "elementwise",
    deps = [
        "//compiler/base:tensor",
        "//compiler/ir:op_kind",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "evaluate",
    deps = [
        ":elementwise",
        "//compiler/base:tensor",
        "//compiler/ir:core_types",
        "//compiler/ir:module",
    ],
)
