load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:above_analysis"])

cc_module(
    name = "cost",
    deps = [
        "//analysis/lint:dataflow",
        "//compiler/ir:flops",
        "@env//:abseil",
        "@env//:re2",
    ],
)
