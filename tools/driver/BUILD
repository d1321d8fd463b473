load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:applications"])

cc_module(
    name = "checks",
    deps = [
        ":evidence",
        ":pipeline",
        "//analysis/cost",
        "//analysis/explain:node_lines",
        "//analysis/lint",
        "//analysis/lint:valid_sizes",
        "//compiler/base:words",
        "//compiler/ir:verifier",
        "//compiler/primitives:registry",
        "@env//:abseil",
    ],
)

cc_module(
    name = "evidence",
    deps = [
        "//analysis/explain",
        "//compiler/base:decoding",
        "//compiler/base:file",
        "//compiler/base:limits",
        "//compiler/frontend:dump_listing",
        "//compiler/frontend:load",
        "@env//:abseil",
    ],
)

cc_module(
    name = "inputs",
    deps = [
        "//compiler/base:diagnostic",
        "//compiler/base:numpy",
        "//compiler/ir:module",
        "//compiler/ir:parser",
        "//compiler/ir:run_time_errors",
        "@env//:abseil",
    ],
)

cc_module(
    name = "instance",
    deps = [
        ":pipeline",
        ":sharding",
        "//backends/package:loader",
        "@env//:abseil",
    ],
)

cc_module(
    name = "jit",
    deps = [
        ":packaging",
        ":pipeline",
        "//backends/native:cache",
        "//backends/native:program",
        "//compiler/partition:buckets",
        "//compiler/passes:wrapper",
        "//compiler/primitives:annotations",
        "//compiler/primitives:graph_ops",
        "//compiler/primitives:registry",
        "//compiler/primitives:traits",
        "//compiler/schedule",
        "@env//:abseil",
    ],
)

cc_module(
    name = "pipeline",
    deps = [
        ":inputs",
        ":weights",
        "//analysis/sharding:options",
        "//backends:executable",
        "//backends:native_engine",
        "//backends/interpreter",
        "//backends/ranks:mpi",
        "//compiler/base:diagnostic",
        "//compiler/base:hash",
        "//compiler/base:limits",
        "//compiler/frontend:load",
        "//compiler/frontend:opener",
        "//compiler/ir:parser",
        "//compiler/ir:printer",
        "//compiler/ir:typed_graph",
        "//compiler/ir:verifier",
        "//compiler/lower",
        "//compiler/passes:simplify",
        "//compiler/specializer",
        "@env//:abseil",
    ],
)

cc_module(
    name = "render",
    deps = [
        "//compiler/base:diagnostic",
        "//compiler/base:file",
        "@env//:abseil",
    ],
)

cc_module(
    name = "weights",
    deps = [
        "//compiler/base:numpy",
        "//compiler/frontend:checkpoint",
        "//compiler/frontend:load",
        "//compiler/frontend:safetensors",
        "//compiler/ir:module",
        "@env//:abseil",
    ],
)

cc_module(
    name = "package_check",
    deps = [
        ":checks",
        "//backends/package:integrity",
        "@env//:abseil",
    ],
)

cc_module(
    name = "packaging",
    deps = [
        ":pipeline",
        "//backends/native:cache_space",
        "//backends/package:c_text",
        "//backends/package:files",
        "//backends/package:integrity",
        "//backends/package:loader",
        "//compiler/base:hash",
        "@env//:abseil",
    ],
)

cc_module(
    name = "sharding",
    deps = [
        ":pipeline",
        "//analysis/sharding:estimate",
        "//analysis/sharding:plan",
        "//backends/ranks",
        "//backends/ranks:exchanger",
        "//backends/ranks:threads",
        "//backends/runtime",
        "//compiler/base:decoding",
        "@env//:abseil",
        "@env//:json",
    ],
)
