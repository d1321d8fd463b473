load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:applications"])

cc_module(
    name = "array_file",
    deps = [
        "//compiler/base:file",
        "//compiler/base:numpy",
        "//compiler/base:tensor",
        "@env//:abseil",
    ],
)

cc_module(
    name = "batch_flow",
    deps = [
        "//compiler/base:diagnostic",
        "//compiler/ir:core_ops",
        "//compiler/ir:typed_graph",
        "//compiler/lower",
        "//compiler/partition:axis_map",
        "//compiler/primitives:traits",
    ],
)

cc_module(
    name = "checkpoints",
    deps = [
        ":epoch",
        ":options",
        "//compiler/base:overwrite_guard",
        "//compiler/frontend:checkpoint",
        "//compiler/frontend:opener",
        "@env//:abseil",
        "@env//:re2",
    ],
)

cc_module(
    name = "dataset",
    hot = True,
    deps = [
        ":array_file",
        "//compiler/base:diagnostic",
        "//compiler/ir:module",
        "//tools/driver:inputs",
        "@env//:abseil",
    ],
)

cc_module(
    name = "divergence",
    deps = [
        ":epoch",
        ":state",
        "//compiler/passes:finite_checks",
        "@env//:abseil",
    ],
)

cc_module(
    name = "epoch",
    deps = [
        ":network",
        ":objective",
        "//compiler/ir:verifier",
        "//compiler/passes:expand_composites",
        "//compiler/passes:simplify",
        "//tools/driver:sharding",
        "@env//:abseil",
    ],
)

cc_module(
    name = "evaluator",
    deps = [
        ":epoch",
        ":state",
        "//compiler/passes:simplify",
        "//compiler/passes:wrapper",
        "@env//:abseil",
    ],
)

cc_module(
    name = "feeder",
    deps = [
        ":epoch",
        ":position",
    ],
)

cc_module(
    name = "history",
    deps = [
        ":evaluator",
        ":plot",
        "//compiler/base:file",
        "//compiler/base:overwrite_guard",
        "@env//:abseil",
        "@env//:json",
    ],
)

cc_module(
    name = "network",
    deps = [
        ":batch_flow",
        ":intent",
        "//analysis/sharding:plan",
        "//compiler/lower",
        "//compiler/passes:mixed_precision",
        "//compiler/passes:simplify",
        "//compiler/primitives:annotations",
        "//compiler/primitives:graph_ops",
        "//compiler/primitives:traits",
        "//tools/driver:pipeline",
    ],
)

cc_module(
    name = "objective",
    deps = [
        ":dataset",
        ":options",
        "//compiler/math:composites",
        "//compiler/passes:finite_checks",
        "//compiler/passes:simplify",
        "//compiler/passes:wrapper",
        "@env//:abseil",
    ],
)

cc_module(
    name = "optimizer",
    deps = [
        ":options",
        "//compiler/ir:core_ops",
        "//compiler/math:mathematics",
        "//compiler/passes:wrapper",
        "//compiler/primitives:registry",
        "@env//:abseil",
    ],
)

cc_module(
    name = "options",
    deps = [
        "//compiler/base:diagnostic",
        "//compiler/passes:mixed_precision",
        "//tools/driver:weights",
        "@env//:abseil",
    ],
)

cc_module(
    name = "plot",
    deps = ["@env//:abseil"],
)

cc_module(
    name = "position",
    deps = [
        ":checkpoints",
        "@env//:abseil",
    ],
)

cc_module(
    name = "schedule",
    deps = [
        ":options",
        "//compiler/base:numpy",
        "//compiler/base:tensor",
    ],
)

cc_module(
    name = "state",
    deps = [
        "//compiler/ir:module",
        "//compiler/passes:simplify",
        "//compiler/passes:wrapper",
    ],
)

cc_module(
    name = "step",
    deps = [
        ":intent",
        ":optimizer",
        ":options",
        "//compiler/base:words",
        "//compiler/gradient:activity",
        "//compiler/gradient:differentiate",
        "//compiler/ir:module",
        "//compiler/math:mathematics",
        "//compiler/passes:wrapper",
        "@env//:abseil",
    ],
)

cc_module(
    name = "trainer",
    deps = [
        ":divergence",
        ":feeder",
        ":history",
        ":layouts",
        ":optimizer",
        ":schedule",
        ":state",
        ":step",
        "//tools/driver:weights",
        "@env//:abseil",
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
    name = "layouts",
    deps = [
        "//compiler/eval:evaluate",
        "//compiler/ir:core_ops",
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
        "//compiler/passes:simplify",
    ],
)

cc_module(
    name = "packaged_step",
    deps = [
        ":epoch",
        ":options",
        ":step",
        "//compiler/ir:module",
    ],
)
