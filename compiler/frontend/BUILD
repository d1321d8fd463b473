load("//tools/bazel:rules.bzl", "fgc_library")

package(default_visibility = ["//:above_compiler"])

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
        "//compiler/base:file",
        "//compiler/ir:module",
        "//compiler/ir:parser",
        "//compiler/ir:verifier",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "mindir",
    deps = [
        ":dialects",
        ":wire",
        "//compiler/base:file",
        "//compiler/base:limits",
        "//compiler/ir:module",
        "@env//:abseil",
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
