load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//:fgc.bzl", "fgc_library")
load("//tests/support:rules.bzl", "fgc_pytest")
load("//tools/bazel:rules.bzl", "fgc_test")

package(default_visibility = ["//:applications"])

# The files that each Python test reads. A test that is not listed here reads none.
READS = {
    "bad_input_test": ["//tests/testdata:models"],
    "boost_test": ["//tests/testdata:boost"],
    "ci_test": [
        "//tests/testdata:failures",
        "//tests/testdata:models",
    ],
    "commands_test": ["//tests/testdata:models"],
    "compatibility_test": [
        "//tests/testdata:format_1",
        "//tests/testdata:models",
    ],
    "containers_test": [
        "//tests/testdata:containers",
        "//tests/testdata:format_1",
    ],
    "cuda_kernels_test": ["//:benchmark_graphs"],
    "cuda_test": [
        "//:examples/cube_root.mindir",
        "//backends/cuda/simulator:sources",
        "//tests/testdata:models",
        "//tests/testdata:programs",
    ],
    "dialects_test": ["//tests/testdata:models"],
    "evidence_test": [
        "//tests/testdata:dumps",
        "//tests/testdata:failures",
    ],
    "exports_test": [
        "//:manual",
        "//tests/testdata:models",
    ],
    "failures_test": [
        "//:manual",
        "//tests/testdata:failures",
    ],
    "fix_test": ["//tests/testdata:failures"],
    "guides_test": [
        "//:manual",
        "//tests/testdata:models",
        "//tests/testdata:training",
    ],
    "mpi_test": [
        "//tests/testdata:sharding",
        ":mpi_rank",
    ],
    "opt_test": [
        "//compiler/pipeline:passes.h",
        "//tests/filetests:opt",
        "//tests/testdata:models",
    ],
    "outputs_test": [
        "//tests/testdata:containers",
        "//tests/testdata:failures",
    ],
    "package_files_test": [
        "//tests/testdata:failures",
        "//tests/testdata:format_1",
    ],
    "package_test": [
        "//:examples/cube_root.mindir",
        "//backends/package/support:fgc_api.h",
        "//tests/testdata:format_1",
        "//tests/testdata:models",
        "//tools/dev:as_package.py",
        "//tools/dev:package_runner.c",
        "package_user.c",
    ],
    "recovery_test": [
        "//tests/testdata:containers",
        "//tests/testdata:format_1",
    ],
    "rules_test": ["//analysis/explain/rules"],
    "servers_mpi_test": ["//tests/testdata:servers"],
    "servers_test": [
        "//tests/testdata:containers",
        "//tests/testdata:servers",
    ],
    "sharding_test": [
        "//tests/testdata:models",
        "//tests/testdata:sharding",
    ],
    "training_test": [
        "//:manual",
        "//tests/testdata:models",
        "//tests/testdata:training",
    ],
    "watch_test": ["//tests/testdata:stand_in"],
}

[
    fgc_pytest(
        name = name,
        data = READS.get(name, []),
    )
    for name in [file.removesuffix(".py") for file in glob(["*_test.py"])]
]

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
