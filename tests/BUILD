load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//:fgc.bzl", "fgc_library")
load("//tools/bazel:rules.bzl", "cc_module", "fgc_test")

package(default_visibility = ["//:applications"])

fgc_test(
    name = "allocation_test",
    data = glob([
        "files/run/*",
        "fixtures/**",
    ]),
    linkopts = ["-Wl,--wrap=malloc,--wrap=calloc,--wrap=aligned_alloc,--wrap=_Znwm"],
    deps = [
        "//tools/driver:inputs",
        "//tools/driver:instance",
    ],
)

fgc_test(
    name = "engines_test",
    data = glob(["programs/*"]),
    deps = [
        ":must",
        "//compiler/ir:parser",
        "//compiler/ir:printer",
        "//compiler/ir:verifier",
        "//compiler/lower",
        "//compiler/schedule",
        "//compiler/schedule:contraction_lowering",
        "//tools/driver:inputs",
        "//tools/driver:pipeline",
    ],
)

fgc_test(
    name = "gradient_test",
    data = glob(["fixtures/**"]),
    deps = [
        ":must",
        ":random_control",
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
        "//tools/driver:inputs",
        "//tools/driver:pipeline",
    ],
)

fgc_test(
    name = "macro_test",
    deps = [":roots"],
)

fgc_library(
    name = "roots",
    model = "//:examples/cube_root.mindir",
)

cc_binary(
    name = "mpi_rank",
    testonly = True,
    srcs = ["mpi_rank.cc"],
    deps = ["//backends/ranks:mpi"],
)

cc_module(
    name = "must",
    testonly = True,
    deps = [
        "//compiler/base:diagnostic",
        "@env//:catch2",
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

fgc_test(
    name = "work_order_test",
    data = glob([
        "files/run/*",
        "fixtures/**",
        "programs/*",
    ]),
    deps = [
        "//compiler/ir:printer",
        "//compiler/lower",
        "//compiler/specializer",
        "//compiler/specializer:printer",
        "//tools/driver:pipeline",
    ],
)

[
    # buildifier: disable=native-sh-test
    sh_test(
        name = file.removesuffix(".py"),
        size = "medium",
        timeout = "long",
        srcs = ["pytest.sh"],
        args = [
            "$(rootpath @env//:python)",
            "$(rootpath //tools/fgc)",
            "$(rootpath {})".format(file),
        ],
        data = [
            file,
            "conftest.py",
            "harness.py",
            "learning.py",
            "package_user.c",
            "random_programs.py",
            "random_sharding.py",
            ":mpi_rank",
            "//:manual",
            "//backends/cuda/simulator:sources",
            "//backends/package/support:fgc_api.h",
            "//tools/dev:as_package.py",
            "//tools/dev:package_runner.c",
            "//tools/fgc",
            "@env//:python",
        ] + glob([
            "differential/*",
            "failures/**",
            "files/**",
            "fixtures/**",
            "programs/*",
        ]),
    )
    for file in glob(["*_test.py"])
]
