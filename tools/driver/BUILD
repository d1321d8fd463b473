load("//tools/bazel:rules.bzl", "cc_module", "fgc_test")

package(default_visibility = ["//:applications"])

cc_module(
    name = "checks",
    deps = [
        ":coverage",
        ":evidence",
        ":fix_plan",
        ":source",
        "//analysis/cost",
        "//analysis/explain:node_lines",
        "//analysis/explain:repeats",
        "//analysis/lint",
        "//analysis/lint:valid_sizes",
        "//compiler/base:decoding",
        "//compiler/base:words",
        "//compiler/ir:verifier",
        "//compiler/pipeline",
        "//compiler/primitives:registry",
        "@env//:abseil",
    ],
)

cc_module(
    name = "evidence",
    deps = [
        ":folders",
        ":scripts",
        "//analysis/explain",
        "//analysis/explain:excerpt",
        "//compiler/base:decoding",
        "//compiler/base:file",
        "//compiler/base:limits",
        "//compiler/frontend:dump_listing",
        "//compiler/frontend:load",
        "//compiler/frontend:log_text",
        "@env//:abseil",
    ],
)

cc_module(
    name = "coverage",
    deps = [
        ":render",
        ":scripts",
        "//compiler/base:words",
        "@env//:abseil",
    ],
)

cc_module(
    name = "edits",
    deps = [
        "//compiler/base:decoding",
        "//compiler/base:diagnostic",
        "@env//:abseil",
    ],
)

cc_module(
    name = "fix_plan",
    deps = [
        ":edits",
        ":folders",
        "//analysis/replay:sources",
        "//compiler/base:file",
        "@env//:abseil",
    ],
)

cc_module(
    name = "fixing",
    deps = [":checks"],
)

cc_module(
    name = "folders",
    deps = [
        "//compiler/base:limits",
        "@env//:abseil",
    ],
)

cc_module(
    name = "ipython",
    deps = [
        "@env//:abseil",
        "@env//:re2",
    ],
)

cc_module(
    name = "named_network",
    deps = [
        "//analysis/explain:script",
        "//analysis/replay:sources",
        "//compiler/base:words",
        "//compiler/ir:parser",
        "@env//:abseil",
        "@env//:re2",
    ],
)

cc_module(
    name = "notebook",
    deps = [
        ":ipython",
        ":notebook_file",
        "//analysis/explain",
        "//compiler/frontend:log_text",
        "@env//:abseil",
        "@env//:re2",
    ],
)

cc_module(
    name = "notebook_file",
    deps = [
        "//compiler/base:decoding",
        "//compiler/base:file",
        "//compiler/base:limits",
        "@env//:abseil",
        "@env//:icu",
        "@env//:json",
    ],
)

cc_module(
    name = "scripts",
    deps = [
        ":edits",
        ":folders",
        ":named_network",
        ":notebook",
        "//analysis/explain:script",
        "//compiler/base:deep_stack",
        "//compiler/base:file",
        "@env//:abseil",
    ],
)

cc_module(
    name = "inputs",
    deps = [
        "//backends:seeded_tensor",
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
        ":model",
        ":sharding",
        "//backends/package:loader",
        "@env//:abseil",
    ],
)

cc_module(
    name = "jit",
    deps = [
        ":model",
        ":packaging",
        ":weights",
        "//backends/native:cache",
        "//backends/native:program",
        "//compiler/frontend:dialects",
        "//compiler/passes:weights_to_state",
        "//compiler/pipeline",
        "//compiler/pipeline:preconditions",
        "//compiler/primitives:annotations",
        "//compiler/primitives:graph_ops",
        "//compiler/primitives:registry",
        "//compiler/primitives:traits",
        "@env//:abseil",
    ],
)

cc_module(
    name = "lockstep",
    deps = [
        "//backends/ranks:exchanger",
        "//backends/ranks:mpi",
        "@env//:abseil",
    ],
)

cc_module(
    name = "sharded_jit",
    deps = [
        ":jit",
        ":lockstep",
        ":model",
        ":packaging",
        ":sharding",
        "//analysis/sharding:plan",
        "//compiler/base:hash",
        "//compiler/ir:printer",
        "//compiler/passes:weights_to_state",
        "//compiler/pipeline:preconditions",
        "//compiler/primitives:annotations",
        "@env//:abseil",
    ],
)

cc_module(
    name = "render",
    deps = [
        "//compiler/base:decoding",
        "//compiler/base:diagnostic",
        "//compiler/base:file",
        "@env//:abseil",
        "@env//:icu",
    ],
)

cc_module(
    name = "step_program",
    deps = [
        ":model",
        ":sharding",
        "//compiler/pipeline",
    ],
)

cc_module(
    name = "weights",
    deps = [
        "//compiler/base:numpy",
        "//compiler/frontend:checkpoint",
        "//compiler/frontend:load",
        "//compiler/frontend:opener",
        "//compiler/frontend:safetensors",
        "//compiler/frontend:server_slices",
        "//compiler/ir:module",
        "//compiler/training:less_bn",
        "//compiler/training:weight_groups",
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
        ":inputs",
        ":model",
        "//backends/native:cache_key",
        "//backends/native:cache_space",
        "//backends/package:c_text",
        "//backends/package:files",
        "//backends/package:integrity",
        "//backends/package:loader",
        "//compiler/base:hash",
        "//compiler/pipeline",
        "//compiler/pipeline:preconditions",
        "@env//:abseil",
    ],
)

cc_module(
    name = "sharding",
    deps = [
        ":model",
        "//analysis/sharding:plan",
        "//backends/cuda:toolkit",
        "//backends/ranks",
        "//backends/ranks:exchanger",
        "//backends/ranks:threads",
        "//backends/runtime",
        "//compiler/base:decoding",
        "//compiler/base:file",
        "//compiler/pipeline",
        "//compiler/pipeline:preconditions",
        "@env//:abseil",
        "@env//:json",
    ],
)

cc_module(
    name = "model",
    deps = [
        ":precision",
        ":source",
        "//analysis/sharding:options",
        "//backends:executable",
        "//backends:native_engine",
        "//backends/interpreter",
        "//backends/ranks:mpi",
        "//compiler/base:hash",
        "//compiler/ir:printer",
        "//compiler/pipeline",
        "//compiler/pipeline:preconditions",
        "@env//:abseil",
    ],
)

cc_module(
    name = "pass_catalog",
    deps = [
        ":source",
        "//analysis/sharding:options",
        "//analysis/sharding:plan",
        "//compiler/ir:verifier",
        "//compiler/passes:mixed_precision",
        "//compiler/pipeline",
        "//compiler/pipeline:passes",
        "//compiler/pipeline:preconditions",
        "//compiler/pipeline:runner",
        "//compiler/quantization:quantize",
        "//compiler/schedule:target",
        "//compiler/training:options",
        "@env//:abseil",
    ],
)

cc_module(
    name = "source",
    deps = [
        ":inputs",
        ":weights",
        "//backends/native:cache_key",
        "//compiler/base:diagnostic",
        "//compiler/base:hash",
        "//compiler/base:limits",
        "//compiler/frontend:load",
        "//compiler/frontend:opener",
        "//compiler/ir:parser",
        "//compiler/ir:typed_graph",
        "//compiler/pipeline",
        "@env//:abseil",
    ],
)

fgc_test(
    name = "cache_keys_test",
    deps = [
        ":packaging",
        "//backends/native:cache_key",
        "@env//:boost",
    ],
)

cc_module(
    name = "precision",
    deps = [
        ":samples",
        "//backends:executable",
        "//backends/native:cache_key",
        "//compiler/passes:boundaries",
        "//compiler/pipeline",
        "//compiler/quantization:layers",
        "//compiler/quantization:observe",
        "//compiler/quantization:quantize",
        "//tools/train:array_file",
        "@env//:abseil",
    ],
)

cc_module(
    name = "samples",
    deps = [
        "//backends:executable",
        "//compiler/math:arrays",
        "//tools/train:dataset",
        "@env//:abseil",
    ],
)

cc_module(
    name = "fragments",
    deps = [
        ":jit",
        ":source",
        "//backends:executable",
        "//backends/interpreter",
        "//compiler/base:diagnostic",
        "//compiler/ir:abstract",
        "//compiler/ir:parser",
        "//compiler/pipeline",
        "@env//:abseil",
    ],
)
