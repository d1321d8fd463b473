load("//tools/bazel:rules.bzl", "fgc_library")

package(default_visibility = ["//:above_compiler"])

fgc_library(
    name = "call",
    deps = [
        ":operator",
        "//compiler/base:limits",
        "//compiler/ir:closure_table",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "lowered",
    deps = [
        "//compiler/ir:abstract",
        "//compiler/ir:builder",
        "//compiler/ir:closure_table",
    ],
)

fgc_library(
    name = "lowering",
    deps = [
        ":call",
        ":lowered",
        "//compiler/base:limits",
        "//compiler/ir:builder",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "operator",
    deps = [
        "//compiler/base:diagnostic",
        "//compiler/ir:abstract",
        "//compiler/ir:builder",
        "//compiler/ir:parser",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "registry",
    srcs = [
        "control.cc",
        "elementwise.cc",
        "indexing.cc",
        "layout.cc",
        "normalization.cc",
        "numbers.cc",
        "products.cc",
        "recurrent.cc",
        "reductions.cc",
        "sequences.cc",
        "windows.cc",
    ],
    deps = [
        ":lowering",
        ":operator",
        "//compiler/base:limits",
        "@env//:abseil",
    ],
)
