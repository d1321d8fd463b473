load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:above_compiler"])

cc_module(
    name = "batch_flow",
    deps = [
        "//compiler/base:diagnostic",
        "//compiler/ir:core_ops",
        "//compiler/lower",
        "//compiler/partition:axis_map",
        "//compiler/primitives:traits",
    ],
)

cc_module(
    name = "intent",
    deps = [
        ":options",
        "//compiler/ir:module",
        "//compiler/primitives:annotations",
        "//compiler/primitives:graph_ops",
        "//compiler/primitives:registry",
        "//compiler/primitives:traits",
        "@env//:abseil",
    ],
)

cc_module(
    name = "objective",
    deps = [
        ":options",
        "//compiler/base:diagnostic",
        "//compiler/ir:module",
        "//compiler/math:composites",
        "//compiler/passes:simplify",
        "//compiler/passes:wrapper",
        "@env//:abseil",
    ],
)

cc_module(
    name = "optimizer",
    deps = [
        ":gradients",
        ":options",
        "//compiler/math:mathematics",
        "//compiler/math:optimizers",
        "//compiler/passes:wrapper",
        "@env//:abseil",
    ],
)

cc_module(
    name = "options",
)

cc_module(
    name = "step",
    deps = [
        ":boost",
        ":options",
        ":transposed_weights",
        ":update",
        ":weight_groups",
        "//compiler/ir:module",
        "//compiler/math:mathematics",
        "//compiler/passes:wrapper",
    ],
)

cc_module(
    name = "surrogate_step",
    deps = [
        "//compiler/gradient:activity",
        "//compiler/ir:module",
        "//compiler/math:arrays",
        "//compiler/passes:wrapper",
    ],
)

cc_module(
    name = "transposed_weights",
    deps = [
        "//compiler/eval:evaluate",
        "//compiler/ir:core_ops",
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
    ],
)

cc_module(
    name = "weight_groups",
    deps = [
        ":intent",
        ":optimizer",
        ":options",
        "//compiler/base:diagnostic",
        "//compiler/base:words",
        "//compiler/gradient:activity",
        "//compiler/ir:module",
        "@env//:abseil",
    ],
)

cc_module(
    name = "lookups",
    deps = [
        "//compiler/ir:core_ops",
        "//compiler/math:arrays",
        "//compiler/passes:wrapper",
    ],
)

cc_module(
    name = "exposed_rows",
    deps = [
        ":lookups",
        "//compiler/ir:core_ops",
        "//compiler/ir:module",
        "//compiler/math:arrays",
    ],
)

cc_module(
    name = "served_weights",
    deps = [
        ":lookups",
        "//compiler/ir:module",
        "//compiler/math:arrays",
    ],
)

cc_module(
    name = "gradients",
    deps = [
        "//compiler/math:mathematics",
        "//compiler/math:row_gradient",
    ],
)

cc_module(
    name = "boost",
    deps = [
        ":options",
        "//compiler/ir:builder",
        "//compiler/math:mathematics",
        "@env//:abseil",
    ],
)

cc_module(
    name = "update",
    deps = [
        ":boost",
        ":optimizer",
        "//compiler/math:mathematics",
        "@env//:abseil",
    ],
)

cc_module(
    name = "less_bn",
    deps = [
        "//compiler/ir:module",
        "//compiler/primitives:graph_ops",
        "//compiler/primitives:traits",
        "@env//:abseil",
    ],
)
