load("//tools/bazel:rules.bzl", "fgc_library")

package(default_visibility = ["//:above_backends"])

fgc_library(
    name = "interpreter",
    deps = [
        "//backends:executable",
        "//compiler/eval:evaluate",
        "//compiler/ir:module",
        "//compiler/ir:run_time_faults",
        "@env//:abseil",
    ],
)
