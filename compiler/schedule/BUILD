load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:rules.bzl", "cc_module", "embedded_text", "fgc_test")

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
    deps = [
        ":plan",
        "@env//:abseil",
    ],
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
        ":target",
        "//compiler/ir:builder",
        "//compiler/ir:core_ops",
        "//compiler/ir:core_types",
        "//compiler/math:arrays",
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
        ":policy",
        ":stages",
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
        "//compiler/schedule/gpu:geometry",
        "//compiler/schedule/gpu:kernel_schedule",
        "//compiler/schedule/gpu:size_classes",
        "//compiler/schedule/host:kernel_schedule",
        "@env//:abseil",
    ],
)

cc_module(
    name = "planner",
    deps = [
        ":bufferize",
        ":plan",
        ":plan_verifier",
        ":policies",
        "//compiler/ir:core_ops",
        "@env//:abseil",
    ],
)

cc_module(
    name = "stages",
    deps = [
        ":indexer",
        "//compiler/ir:core_ops",
        "//compiler/ir:module",
    ],
)

cc_module(
    name = "target",
    deps = [
        ":processor",
        "//compiler/base:dtype",
    ],
)

fgc_test(
    name = "indexer_test",
    deps = [":indexer"],
)

cc_module(
    name = "contraction_lowering",
    deps = [
        ":contraction",
        ":policies",
        ":target",
        ":weight_folding",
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
        ":policies",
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
        "//compiler/ir:uses",
    ],
)

cc_module(
    name = "copies",
    deps = [
        ":accesses",
        "//compiler/ir:core_ops",
        "@env//:abseil",
    ],
)

cc_module(
    name = "plan_verifier",
    deps = [
        ":attention_geometry",
        ":copies",
        ":liveness",
        ":plan",
        "//compiler/base:diagnostic",
        "//compiler/ir:core_ops",
        "//compiler/schedule/gpu:geometry",
        "//compiler/schedule/gpu:library",
        "//compiler/schedule/gpu:tiling",
        "//compiler/schedule/host:geometry",
        "//compiler/schedule/host:tiling",
        "@env//:abseil",
    ],
)

cc_module(
    name = "policies",
    deps = [
        "//compiler/schedule/gpu:policy",
        "//compiler/schedule/host:policy",
    ],
)

cc_module(
    name = "policy",
    deps = [
        ":stages",
        ":target",
    ],
)

fgc_test(
    name = "plan_verifier_test",
    deps = [
        ":contraction_lowering",
        ":plan_verifier",
        ":planner",
        "//compiler/ir:parser",
        "//tests/support:must",
    ],
)

embedded_text(
    name = "processor_text",
    srcs = ["processor.h"],
)

cc_module(
    name = "attention_matcher",
    deps = [
        ":indexer",
        ":policy",
        "//compiler/ir:core_ops",
        "//compiler/ir:core_types",
        "//compiler/ir:module",
    ],
)

cc_module(
    name = "attention_streaming",
    deps = [
        ":attention_matcher",
        ":contraction",
        ":policies",
        ":target",
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
        "//compiler/math:arrays",
    ],
)

cc_module(
    name = "table_sharing",
    deps = [
        ":weight_folding",
        "//compiler/ir:core_ops",
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
    ],
)

cc_library(
    name = "processor",
    hdrs = ["processor.h"],
)

cc_module(
    name = "attention_geometry",
    deps = [
        ":accesses",
        "//compiler/ir:core_ops",
        "//compiler/ir:core_types",
        "//compiler/math:arrays",
    ],
)

cc_module(
    name = "legalization",
    deps = [
        ":policies",
        ":target",
        "//compiler/ir:module",
    ],
)
