load("//tools/bazel:rules.bzl", "cc_module", "fgc_test")

package(default_visibility = ["//:above_backends"])

cc_module(
    name = "executable",
    deps = [
        "//backends/runtime",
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
        ":seeded_tensor",
        "//backends/cuda:generator",
        "//backends/cuda:toolkit",
        "//backends/cuda:tuning",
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
        "@env//:abseil",
    ],
)

fgc_test(
    name = "schedule_override_test",
    deps = [
        ":native_engine",
        "//backends/cuda:generator",
        "//backends/host:generator",
        "//backends/native:loader",
        "//compiler/base:file",
        "//compiler/ir:parser",
        "//compiler/schedule:contraction_lowering",
        "//compiler/schedule:plan_verifier",
        "//compiler/schedule:planner",
        "//tests/support:must",
    ],
)

cc_module(
    name = "seeded_tensor",
    deps = ["//compiler/ir:module"],
)
