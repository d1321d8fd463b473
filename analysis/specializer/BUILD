load("//tools/bazel:rules.bzl", "fgc_library")

package(default_visibility = ["//:above_analysis"])

fgc_library(
    name = "closure_conversion",
    deps = [
        "//compiler/base:diagnostic",
        "//compiler/base:graph_algorithms",
        "//compiler/ir:module",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "printer",
    deps = [
        "//compiler/ir:typed_graph",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "report",
    deps = [
        ":trace",
        "//compiler/base:diagnostic",
        "//compiler/base:limits",
        "//compiler/ir:typed_graph",
        "//compiler/ops:registry",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "specializer",
    deps = [
        ":closure_conversion",
        ":report",
        ":trace",
        "//compiler/base:diagnostic",
        "//compiler/base:limits",
        "//compiler/ir:typed_graph",
        "//compiler/ops:aliases",
        "//compiler/ops:application",
        "//compiler/ops:call",
        "//compiler/ops:registry",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "trace",
    deps = [
        "//compiler/base:diagnostic",
        "//compiler/ir:typed_graph",
    ],
)
