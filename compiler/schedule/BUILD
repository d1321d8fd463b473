load("//tools/bazel:rules.bzl", "fgc_library", "fgc_test")

package(default_visibility = ["//:above_compiler"])

fgc_library(
    name = "accesses",
    deps = [
        ":indexer",
        ":stages",
        "//compiler/ir:core_types",
    ],
)

fgc_library(
    name = "barriers",
    deps = [":plan"],
)

fgc_library(
    name = "bufferize",
    deps = [
        ":liveness",
        ":plan",
    ],
)

fgc_library(
    name = "frozen",
    deps = [
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
    ],
)

fgc_library(
    name = "halves",
    deps = [
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
    ],
)

fgc_library(
    name = "indexer",
    deps = [
        "//compiler/base:polynomial",
        "//compiler/ir:module",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "kernel",
    deps = [
        ":accesses",
        ":indexer",
        ":stages",
        ":target",
        "//compiler/base:limits",
        "//compiler/ir:core_types",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "liveness",
    deps = [":plan"],
)

fgc_library(
    name = "lookups",
    deps = [
        ":frozen",
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
    ],
)

fgc_library(
    name = "narrow",
    deps = [
        ":target",
        "//compiler/ir:builder",
    ],
)

fgc_library(
    name = "plan",
    deps = [
        ":kernel",
        ":stages",
        ":target",
        "//compiler/ir:module",
    ],
)

fgc_library(
    name = "planner",
    deps = [
        ":barriers",
        ":bufferize",
        ":plan",
        "//compiler/ir:core_types",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "products",
    deps = [
        ":frozen",
        ":indexer",
        ":narrow",
        ":target",
        ":winograd",
        "//compiler/base:limits",
        "//compiler/ir:core_types",
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
    ],
)

fgc_library(
    name = "stages",
    deps = [
        ":indexer",
        "//compiler/ir:module",
    ],
)

fgc_library(
    name = "summaries",
    deps = [
        ":frozen",
        "//compiler/ir:core_types",
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
    ],
)

fgc_library(
    name = "target",
)

fgc_library(
    name = "winograd",
    deps = [
        ":target",
        "//compiler/ir:builder",
        "@env//:abseil",
    ],
)

fgc_test(
    name = "indexer_test",
    deps = [":indexer"],
)
