load("//tools/bazel:rules.bzl", "fgc_library")

package(default_visibility = ["//:above_backends"])

fgc_library(
    name = "loop_ir",
    deps = [
        "//compiler/base:tensor",
        "//compiler/ir:op_kind",
    ],
)

fgc_library(
    name = "writer",
    deps = [
        ":loop_ir",
        "@env//:abseil",
    ],
)
