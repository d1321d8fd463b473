load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:above_backends"])

cc_module(
    name = "executable",
    deps = [
        "//compiler/base:diagnostic",
        "//compiler/base:limits",
        "//compiler/base:tensor",
        "//compiler/ir:collective",
        "//compiler/ir:module",
    ],
)

cc_module(
    name = "native_engine",
    deps = [
        ":executable",
        "//backends/cuda:generator",
        "//backends/cuda:toolkit",
        "//backends/host:generator",
        "//backends/native:cache",
        "//backends/native:cache_key",
        "//backends/native:loader",
        "//backends/native:manifest",
        "//backends/native:toolchain",
        "//compiler/base:hash",
        "//compiler/ir:printer",
        "//compiler/pipeline",
        "//compiler/schedule:weight_folding",
    ],
)
