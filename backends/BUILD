load("//tools/bazel:rules.bzl", "fgc_library")

package(default_visibility = ["//:above_backends"])

fgc_library(
    name = "executable",
    deps = [
        "//compiler/base:diagnostic",
        "//compiler/base:limits",
        "//compiler/base:tensor",
        "//compiler/ir:module",
    ],
)
