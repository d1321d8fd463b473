load("//tools/bazel:rules.bzl", "fgc_library", "fgc_test")

package(default_visibility = ["//:above_compiler"])

fgc_library(
    name = "codes",
    deps = ["@env//:abseil"],
)

fgc_library(
    name = "deep_stack",
    deps = ["@env//:abseil"],
)

fgc_library(
    name = "diagnostic",
    deps = [
        ":codes",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "dtype",
)

fgc_library(
    name = "file",
    deps = [
        ":diagnostic",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "graph_algorithms",
    deps = ["@env//:boost"],
)

fgc_library(
    name = "hash",
    deps = [
        "@env//:abseil",
        "@env//:xxhash",
    ],
)

fgc_library(
    name = "id",
)

fgc_library(
    name = "limits",
)

fgc_library(
    name = "numpy",
    deps = [
        ":file",
        ":tensor",
        "@env//:abseil",
        "@env//:zip",
    ],
)

fgc_library(
    name = "polynomial",
    deps = ["@env//:abseil"],
)

fgc_library(
    name = "tensor",
    deps = [
        ":dtype",
        ":limits",
        "@env//:abseil",
    ],
)

fgc_test(
    name = "polynomial_test",
    deps = [":polynomial"],
)
