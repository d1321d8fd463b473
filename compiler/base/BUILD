load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:rules.bzl", "cc_module", "fgc_test")

package(default_visibility = ["//:above_compiler"])

# Packages carry these as text.
exports_files([
    "allowance.c",
    "allowance.h",
])

cc_library(
    name = "allowance",
    srcs = ["allowance.c"],
    hdrs = ["allowance.h"],
    linkstatic = True,
)

fgc_test(
    name = "allowance_test",
    deps = [":allowance"],
)

cc_module(
    name = "bulk_hash",
    cxxopts = ["-O2"],
    deps = [
        ":hash",
        "@env//:xxhash",
    ],
)

cc_module(
    name = "codes",
    deps = ["@env//:abseil"],
)

cc_module(
    name = "deep_stack",
    deps = ["@env//:abseil"],
)

cc_module(
    name = "diagnostic",
    deps = [
        ":codes",
        "@env//:abseil",
    ],
)

cc_module(
    name = "dtype",
)

cc_module(
    name = "file",
    srcs = ["file_writing.cc"],
    deps = [
        ":diagnostic",
        ":overwrite_guard",
        ":temporary",
        "@env//:abseil",
        "@env//:re2",
    ],
)

cc_module(
    name = "graph_algorithms",
    cxxopts = ["-fexceptions"],
    deps = ["@env//:boost"],
)

cc_module(
    name = "hash",
    deps = [
        "@env//:abseil",
        "@env//:xxhash",
    ],
)

cc_module(
    name = "id",
)

cc_module(
    name = "limits",
)

cc_module(
    name = "numpy",
    cxxopts = ["-O2"],
    deps = [
        ":file",
        ":tensor",
        "@env//:abseil",
        "@env//:zip",
    ],
)

cc_module(
    name = "overwrite_guard",
    deps = [
        ":diagnostic",
        "@env//:abseil",
    ],
)

cc_module(
    name = "polynomial",
    cxxopts = ["-O2"],
    deps = ["@env//:abseil"],
)

cc_module(
    name = "temporary",
)

cc_module(
    name = "tensor",
    cxxopts = ["-O2"],
    implementation_deps = [":allowance"],
    deps = [
        ":allowance",
        ":dtype",
        ":limits",
        "@env//:abseil",
    ],
)

fgc_test(
    name = "polynomial_test",
    deps = [":polynomial"],
)

cc_module(
    name = "decoding",
    deps = [
        ":diagnostic",
        "@env//:abseil",
        "@env//:icu",
    ],
)

cc_module(
    name = "words",
    deps = ["@env//:abseil"],
)

cc_module(
    name = "log",
    cxxopts = ["-fexceptions"],
    deps = ["@env//:spdlog"],
)

cc_module(
    name = "process",
    deps = [
        ":diagnostic",
        "@env//:abseil",
    ],
)
