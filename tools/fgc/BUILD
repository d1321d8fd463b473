load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:applications"])

cc_module(
    name = "check_text",
    deps = [
        "//tools/driver:checks",
        "//tools/driver:render",
        "@env//:abseil",
    ],
)

cc_module(
    name = "ci_formats",
    deps = [
        ":check_text",
        ":console",
        "//tools/driver:checks",
        "//tools/driver:render",
        "@env//:abseil",
        "@env//:json",
    ],
)

cc_module(
    name = "commands",
    srcs = [
        "bench.cc",
        "cache.cc",
        "check.cc",
        "compile.cc",
        "explain.cc",
        "jit.cc",
        "opt.cc",
        "ranks.cc",
        "run.cc",
        "serve.cc",
        "shard.cc",
        "show.cc",
        "train.cc",
    ],
    unity = True,
    deps = [
        ":check_text",
        ":ci_formats",
        ":command",
        ":configuration",
        ":ir_output",
        ":model_flags",
        ":outputs",
        ":profile",
        ":sharding_flags",
        ":summary",
        ":training_flags",
        ":training_job",
        ":watched_run",
        "//analysis/sharding:estimate",
        "//analysis/sharding:plan",
        "//analysis/sharding:strategies",
        "//backends/native:cache",
        "//backends/native:cache_space",
        "//backends/package:manifest",
        "//compiler/base:decoding",
        "//compiler/base:file",
        "//compiler/base:numpy",
        "//compiler/base:words",
        "//compiler/frontend:log_text",
        "//compiler/frontend:opener",
        "//compiler/ir:printer",
        "//compiler/pipeline",
        "//compiler/primitives:registry",
        "//compiler/primitives:traits",
        "//compiler/schedule:planner",
        "//compiler/specializer:printer",
        "//tools/driver:checks",
        "//tools/driver:fixing",
        "//tools/driver:fragments",
        "//tools/driver:inputs",
        "//tools/driver:instance",
        "//tools/driver:jit",
        "//tools/driver:model",
        "//tools/driver:package_check",
        "//tools/driver:packaging",
        "//tools/driver:pass_catalog",
        "//tools/driver:render",
        "//tools/driver:sharded_jit",
        "//tools/driver:sharding",
        "//tools/driver:source",
        "//tools/driver:weights",
        "//tools/page",
        "//tools/servers:served_jit",
        "//tools/train:boost_config",
        "//tools/train:packaged_step",
        "//tools/train:trainer",
        "@env//:abseil",
        "@env//:json",
    ],
)

cc_module(
    name = "configuration",
    deps = [
        "//compiler/base:decoding",
        "//compiler/base:file",
        "//tools/driver:checks",
        "@env//:abseil",
        "@env//:toml",
    ],
)

cc_module(
    name = "console",
    deps = [
        "//compiler/base:diagnostic",
        "//compiler/base:log",
        "//tools/driver:render",
        "@env//:json",
    ],
)

cc_module(
    name = "last_resort",
    deps = [
        ":console",
        "//compiler/base:temporary",
    ],
)

cc_binary(
    name = "fgc",
    srcs = ["main.cc"],
    deps = [
        ":command_line",
        ":commands",
        ":last_resort",
        ":outputs",
        "//compiler/base:deep_stack",
        "//compiler/base:log",
    ],
)

cc_module(
    name = "summary",
    deps = [
        ":console",
        "//compiler/base:tensor",
        "@env//:abseil",
        "@env//:json",
    ],
)

cc_module(
    name = "watch",
    deps = [
        "//compiler/base:diagnostic",
        "//compiler/base:file",
        "//compiler/base:process",
    ],
)

cc_module(
    name = "watched_run",
    deps = [
        ":watch",
        ":watcher_folder",
        "//analysis/explain:watch_record",
        "//compiler/frontend:log_text",
        "//tools/driver:evidence",
        "@env//:abseil",
    ],
)

cc_module(
    name = "watcher_folder",
    srcs = ["//tools/python:watcher"],
    deps = [
        "//compiler/base:file",
        "@env//:abseil",
    ],
)

cc_module(
    name = "training_flags",
    deps = [
        ":command",
        "//tools/train:options",
        "@env//:abseil",
    ],
)

cc_module(
    name = "profile",
    deps = [
        ":console",
        "//tools/driver:model",
        "//tools/driver:render",
        "@env//:abseil",
        "@env//:json",
    ],
)

cc_module(
    name = "sharding_flags",
    deps = [
        ":command",
        "//analysis/sharding:strategies",
        "//tools/driver:model",
        "//tools/driver:sharding",
        "@env//:abseil",
    ],
)

cc_module(
    name = "command",
    deps = [":console"],
)

cc_module(
    name = "command_line",
    cxxopts = ["-fexceptions"],
    deps = [
        ":command",
        "@env//:cli11",
    ],
)

cc_module(
    name = "ir_output",
    deps = [
        ":console",
        "//compiler/base:file",
        "//compiler/ir:printer",
        "@env//:json",
    ],
)

cc_module(
    name = "model_flags",
    deps = [
        ":command",
        "//tools/driver:model",
    ],
)

cc_module(
    name = "outputs",
    deps = [
        ":command",
        "//backends/package:loader",
        "//compiler/base:file",
        "//compiler/base:overwrite_guard",
        "//compiler/frontend:cipher",
        "//compiler/frontend:load",
        "//compiler/frontend:log_text",
        "//tools/driver:evidence",
        "//tools/driver:weights",
        "@env//:abseil",
        "@env//:re2",
    ],
)

cc_module(
    name = "training_job",
    deps = [
        ":sharding_flags",
        ":summary",
        "//tools/driver:render",
        "//tools/servers:server",
        "//tools/servers:worker",
        "//tools/train:boost",
        "//tools/train:network",
        "//tools/train:options",
        "@env//:abseil",
    ],
)
