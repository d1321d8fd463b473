# The layers. A target is visible to the group of its own folder, which lists who may depend on it.

package_group(
    name = "above_proto",
    includes = [":above_compiler"],
    packages = ["//proto/..."],
)

package_group(
    name = "above_compiler",
    includes = [
        ":above_analysis",
        ":above_backends",
    ],
    packages = ["//compiler/..."],
)

package_group(
    name = "above_analysis",
    includes = [":applications"],
    packages = ["//analysis/..."],
)

package_group(
    name = "above_backends",
    includes = [":applications"],
    packages = ["//backends/..."],
)

package_group(
    name = "applications",
    packages = [
        "//",
        "//tests/...",
        "//tools/...",
    ],
)

# What fgc.bzl runs. A release has the same target.
alias(
    name = "fgc",
    actual = "//tools/fgc",
    visibility = ["//visibility:public"],
)

exports_files([
    "docs/operators.md",
    "examples/cube_root.mindir",
])

# Tests hold these to what the program does.
filegroup(
    name = "manual",
    srcs = ["README.md"] + glob([
        "docs/*",
        "examples/*",
    ]),
    visibility = ["//tests:__subpackages__"],
)

filegroup(
    name = "benchmark_graphs",
    srcs = glob(["benchmarks/graphs/*"]),
    visibility = ["//tests:__subpackages__"],
)
