load("//tools/bazel:rules.bzl", "cc_module", "fgc_test")

fgc_test(
    name = "allocation_test",
    data = [
        "//tests/filetests:runnable",
        "//tests/testdata:models",
    ],
    linkopts = ["-Wl,--wrap=malloc,--wrap=calloc,--wrap=aligned_alloc,--wrap=_Znwm"],
    deps = [
        "//tools/driver:inputs",
        "//tools/driver:instance",
    ],
)

fgc_test(
    name = "engines_test",
    data = ["//tests/testdata:programs"],
    deps = [
        "//backends:seeded_tensor",
        "//compiler/ir:builder",
        "//compiler/ir:parser",
        "//compiler/ir:printer",
        "//compiler/ir:verifier",
        "//compiler/lower",
        "//compiler/pipeline",
        "//compiler/schedule:contraction_lowering",
        "//tests/support:must",
        "//tools/driver:model",
    ],
)

fgc_test(
    name = "gradient_test",
    data = ["//tests/testdata:models"],
    deps = [
        ":random_control",
        "//backends:seeded_tensor",
        "//compiler/gradient:activity",
        "//compiler/gradient:differentiate",
        "//compiler/ir:core_ops",
        "//compiler/ir:parser",
        "//compiler/ir:verifier",
        "//compiler/lower",
        "//compiler/math:composites",
        "//compiler/passes:expand_composites",
        "//compiler/passes:simplify",
        "//compiler/passes:wrapper",
        "//tests/support:must",
        "//tools/driver:inputs",
        "//tools/driver:model",
        "@env//:abseil",
    ],
)

cc_module(
    name = "random_control",
    testonly = True,
    deps = [
        "//compiler/ir:module",
        "//compiler/math:composites",
        "@env//:abseil",
    ],
)
