load("//tools/bazel:rules.bzl", "cc_module", "fgc_test")

package(default_visibility = ["//:above_compiler"])

cc_module(
    name = "accesses",
    deps = [
        ":indexer",
        ":stages",
        "//compiler/ir:core_types",
    ],
)

cc_module(
    name = "barriers",
    deps = [":plan"],
)

cc_module(
    name = "bufferize",
    deps = [
        ":liveness",
        ":plan",
    ],
)

cc_module(
    name = "contraction",
    deps = [
        "//compiler/ir:builder",
        "//compiler/ir:core_types",
    ],
)

cc_module(
    name = "device_products",
    deps = [
        ":contraction",
        ":indexer",
        ":target",
        "//compiler/base:limits",
    ],
)

cc_module(
    name = "frozen",
    deps = [
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
    ],
)

cc_module(
    name = "halves",
    deps = [
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
    ],
)

cc_module(
    name = "indexer",
    deps = [
        "//compiler/base:polynomial",
        "//compiler/ir:module",
        "@env//:abseil",
    ],
)

cc_module(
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

cc_module(
    name = "liveness",
    deps = [":plan"],
)

cc_module(
    name = "lookups",
    deps = [
        ":frozen",
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
    ],
)

cc_module(
    name = "narrow",
    deps = [
        ":target",
        "//compiler/ir:builder",
        "//compiler/ops:mathematics",
        "@env//:abseil",
    ],
)

cc_module(
    name = "plan",
    deps = [
        ":kernel",
        ":stages",
        ":target",
        "//compiler/ir:module",
        "@env//:abseil",
    ],
)

cc_module(
    name = "planner",
    deps = [
        ":barriers",
        ":bufferize",
        ":plan",
        "//compiler/ir:core_types",
        "@env//:abseil",
    ],
)

cc_module(
    name = "products",
    deps = [
        ":device_products",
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

cc_module(
    name = "row_sums",
    deps = [
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
    ],
)

cc_module(
    name = "schedule",
    deps = [
        ":frozen",
        ":halves",
        ":lookups",
        ":products",
        ":row_sums",
        ":summaries",
        ":target",
        "//compiler/passes:simplify",
    ],
)

cc_module(
    name = "stages",
    deps = [
        ":device_products",
        ":indexer",
        ":target",
        "//compiler/ir:module",
    ],
)

cc_module(
    name = "summaries",
    deps = [
        ":frozen",
        ":target",
        "//compiler/ir:core_types",
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
    ],
)

cc_module(
    name = "target",
)

cc_module(
    name = "winograd",
    deps = [
        ":target",
        "//compiler/ir:builder",
        "//compiler/ops:mathematics",
        "@env//:abseil",
    ],
)

fgc_test(
    name = "indexer_test",
    deps = [":indexer"],
)
