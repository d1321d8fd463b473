load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:above_backends"])

cc_module(
    name = "interpreter",
    cxxopts = ["-O2"],
    deps = [
        "//backends:executable",
        "//compiler/eval:evaluate",
        "//compiler/ir:core_ops",
        "//compiler/ir:module",
        "//compiler/ir:run_time_errors",
        "@env//:abseil",
    ],
)
