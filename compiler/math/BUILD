load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:above_compiler"])

cc_module(
    name = "arrays",
    deps = ["//compiler/ir:builder"],
)

cc_module(
    name = "collectives",
    deps = [
        "//compiler/ir:builder",
        "//compiler/ir:core_ops",
    ],
)

cc_module(
    name = "composites",
    deps = [
        ":mathematics",
        "//compiler/ir:core_ops",
    ],
)

cc_module(
    name = "convolution",
    deps = [":arrays"],
)

cc_module(
    name = "mathematics",
    deps = [":arrays"],
)

cc_module(
    name = "optimizers",
    deps = [
        ":mathematics",
        "//compiler/ir:builder",
    ],
)
