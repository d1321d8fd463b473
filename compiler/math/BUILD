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

cc_module(
    name = "complex",
    deps = [
        ":arrays",
        ":mathematics",
    ],
)

cc_module(
    name = "loops",
    deps = [":complex"],
)

cc_module(
    name = "attention",
    deps = [":arrays"],
)

cc_module(
    name = "bessel",
    deps = [
        ":arrays",
        ":complex",
        ":mathematics",
        ":special",
    ],
)

cc_module(
    name = "factorizations",
    deps = [
        ":composites",
        ":loops",
        ":matrices",
    ],
)

cc_module(
    name = "fourier",
    deps = [
        ":complex",
        ":loops",
        ":mathematics",
    ],
)

cc_module(
    name = "interpolation",
    deps = [
        ":arrays",
        ":mathematics",
    ],
)

cc_module(
    name = "matrices",
    deps = [
        ":complex",
        ":composites",
    ],
)

cc_module(
    name = "special",
    deps = [
        ":arrays",
        ":composites",
        ":loops",
    ],
)

cc_module(
    name = "spectra",
    deps = [
        ":composites",
        ":factorizations",
        ":loops",
        ":matrices",
    ],
)

cc_module(
    name = "row_gradient",
    deps = [
        ":mathematics",
        "//compiler/ir:builder",
    ],
)
