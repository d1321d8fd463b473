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
    name = "checkpoints",
    deps = [
        ":options",
        "//compiler/base:overwrite_guard",
        "//compiler/base:tensor",
        "//compiler/frontend:pieces",
        "//compiler/frontend:server_slices",
        "@env//:abseil",
        "@env//:re2",
    ],
)

cc_module(
    name = "dataset",
    cxxopts = ["-O2"],
    deps = [
        ":array_file",
        "//compiler/base:diagnostic",
        "//compiler/ir:module",
        "//compiler/training:objective",
        "//tools/driver:inputs",
        "@env//:abseil",
    ],
)

cc_module(
    name = "divergence",
    deps = [
        ":epoch",
        ":state",
        "//compiler/pipeline",
        "@env//:abseil",
    ],
)

cc_module(
    name = "epoch",
    deps = [
        ":dataset",
        ":network",
        "//compiler/training:objective",
        "//tools/driver:model",
        "@env//:abseil",
    ],
)

cc_module(
    name = "evaluator",
    deps = [
        ":epoch",
        ":options",
        ":state",
        "//compiler/pipeline",
        "//tools/driver:step_program",
        "//tools/servers:worker",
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
        "//analysis/sharding:options",
        "//analysis/sharding:plan",
        "//compiler/passes:mixed_precision",
        "//compiler/pipeline",
        "//compiler/pipeline:preconditions",
        "//compiler/primitives:annotations",
        "//compiler/primitives:graph_ops",
        "//compiler/primitives:traits",
        "//compiler/training:batch_flow",
        "//compiler/training:intent",
        "//tools/driver:inputs",
        "//tools/driver:source",
    ],
)

cc_module(
    name = "options",
    deps = [
        "//compiler/base:diagnostic",
        "//compiler/passes:mixed_precision",
        "//compiler/training:options",
        "//tools/driver:weights",
        "//tools/servers:options",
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
        "//compiler/base:diagnostic",
        "@env//:abseil",
    ],
)

cc_module(
    name = "state",
    deps = ["//compiler/ir:module"],
)

cc_module(
    name = "trainer",
    deps = [
        ":divergence",
        ":feeder",
        ":history",
        ":learning_rate",
        ":state",
        ":step_factory",
        "//compiler/pipeline",
        "//compiler/training:optimizer",
        "//compiler/training:step",
        "//compiler/training:transposed_weights",
        "//tools/driver:step_program",
        "//tools/driver:weights",
        "@env//:abseil",
    ],
)

cc_module(
    name = "packaged_step",
    deps = [
        ":network",
        ":options",
        "//compiler/ir:module",
        "//compiler/pipeline",
        "//compiler/training:step",
    ],
)

cc_module(
    name = "learning_rate",
    deps = [
        ":options",
        "//compiler/base:numpy",
        "//compiler/base:tensor",
    ],
)

cc_module(
    name = "boost",
    deps = [
        ":network",
        ":options",
        "//compiler/training:boost",
        "//compiler/training:less_bn",
        "@env//:abseil",
    ],
)

cc_module(
    name = "boost_config",
    deps = [
        ":options",
        "//compiler/base:decoding",
        "//compiler/base:file",
        "//compiler/base:limits",
        "@env//:abseil",
        "@env//:json",
    ],
)

cc_module(
    name = "step_factory",
    deps = [
        ":boost",
        ":dataset",
        ":network",
        ":options",
        "//compiler/pipeline",
        "//compiler/training:step",
        "@env//:abseil",
    ],
)
