load("//tools/bazel:rules.bzl", "fgc_library")

package(default_visibility = ["//:above_compiler"])

fgc_library(
    name = "attributes",
    deps = [
        "//compiler/base:limits",
        "//compiler/ir:module",
        "//proto:mindir",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "checkpoint",
    deps = [
        ":wire",
        "//compiler/base:file",
        "//compiler/base:tensor",
        "//proto:checkpoint",
        "@env//:abseil",
        "@env//:protobuf",
        "@env//:zlib",
    ],
)

fgc_library(
    name = "cipher",
    deps = [
        "//compiler/base:diagnostic",
        "@env//:abseil",
        "@env//:crypto",
    ],
)

fgc_library(
    name = "dialects",
    deps = [
        "//compiler/ir:module",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "load",
    deps = [
        ":mindir",
        ":opener",
        "//compiler/ir:module",
        "//compiler/ir:parser",
        "//compiler/ir:verifier",
        "//compiler/ops:aliases",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "mindir",
    deps = [
        ":attributes",
        ":dialects",
        ":opener",
        ":wire",
        "//compiler/base:limits",
        "//compiler/ir:module",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "opener",
    deps = [
        ":cipher",
        "//compiler/base:file",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "safetensors",
    deps = [
        "//compiler/base:file",
        "//compiler/base:tensor",
        "@env//:abseil",
        "@env//:json",
    ],
)

fgc_library(
    name = "wire",
    deps = [
        "//proto:mindir",
        "@env//:abseil",
        "@env//:protobuf",
    ],
)
