load("//tools/bazel:rules.bzl", "cc_module", "fgc_test")

package(default_visibility = ["//:above_compiler"])

cc_module(
    name = "accesses",
    deps = [
        ":indexer",
        ":stages",
        "//compiler/ir:core_ops",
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
        "//compiler/ir:core_ops",
        "//compiler/ir:core_types",
    ],
)

cc_module(
    name = "indexer",
    deps = [
        "//compiler/base:polynomial",
        "//compiler/ir:core_ops",
        "//compiler/ir:module",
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
        "//compiler/ir:core_ops",
        "//compiler/ir:core_types",
        "@env//:abseil",
    ],
)

cc_module(
    name = "liveness",
    deps = [":plan"],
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
        "//compiler/ir:core_ops",
        "//compiler/ir:core_types",
        "@env//:abseil",
    ],
)

cc_module(
    name = "stages",
    deps = [
        ":gpu_contractions",
        ":indexer",
        ":target",
        "//compiler/ir:core_ops",
        "//compiler/ir:module",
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
        "//compiler/math:mathematics",
        "@env//:abseil",
    ],
)

fgc_test(
    name = "indexer_test",
    deps = [":indexer"],
)

cc_module(
    name = "contraction_lowering",
    deps = [
        ":gpu_contractions",
        ":indexer",
        ":pixel_grouping",
        ":target",
        ":weight_folding",
        ":winograd",
        "//compiler/base:limits",
        "//compiler/ir:core_ops",
        "//compiler/ir:core_types",
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
    ],
)

cc_module(
    name = "embedding_folding",
    deps = [
        ":weight_folding",
        "//compiler/ir:core_ops",
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
    ],
)

cc_module(
    name = "gpu_contractions",
    deps = [
        ":contraction",
        ":indexer",
        ":target",
        "//compiler/base:limits",
        "//compiler/ir:core_ops",
    ],
)

cc_module(
    name = "pixel_grouping",
    deps = [
        ":target",
        "//compiler/ir:builder",
        "//compiler/math:mathematics",
        "@env//:abseil",
    ],
)

cc_module(
    name = "sparse_gradients",
    deps = [
        "//compiler/ir:core_ops",
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
    ],
)

cc_module(
    name = "split_k",
    deps = [
        ":target",
        ":weight_folding",
        "//compiler/ir:core_ops",
        "//compiler/ir:core_types",
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
    ],
)

cc_module(
    name = "weight_folding",
    deps = [
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
    ],
)

cc_module(
    name = "widen_halves",
    deps = [
        "//compiler/ir:core_ops",
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
    ],
)

cc_module(
    name = "reduction_hoisting",
    deps = [
        ":weight_folding",
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
    ],
)
