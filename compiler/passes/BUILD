load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:above_compiler"])

cc_module(
    name = "carried_values",
    deps = [
        "//compiler/ir:core_ops",
        "//compiler/ir:module",
    ],
)

cc_module(
    name = "simplify",
    deps = [
        ":carried_values",
        "//compiler/ir:core_ops",
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
    ],
)

cc_module(
    name = "wrapper",
    deps = [
        "//compiler/ir:rewriter",
        "//compiler/math:arrays",
        "@env//:abseil",
    ],
)

cc_module(
    name = "boundaries",
    deps = [
        "//compiler/ir:module",
        "@env//:abseil",
    ],
)

cc_module(
    name = "aliases",
    deps = [
        "//compiler/ir:writes",
        "//compiler/primitives:graph_ops",
        "//compiler/primitives:registry",
        "//compiler/primitives:traits",
    ],
)

cc_module(
    name = "expand_composites",
    deps = [
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
        "//compiler/math:composites",
    ],
)

cc_module(
    name = "finite_checks",
    deps = [
        ":boundaries",
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
        "//compiler/math:mathematics",
        "@env//:abseil",
    ],
)

cc_module(
    name = "mixed_precision",
    deps = [
        ":boundaries",
        "//compiler/base:diagnostic",
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
        "//compiler/primitives:graph_ops",
        "//compiler/primitives:traits",
    ],
)

cc_module(
    name = "weights_to_state",
    deps = [
        ":wrapper",
        "//compiler/ir:module",
    ],
)
