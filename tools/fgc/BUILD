load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:applications"])

cc_module(
    name = "ci_formats",
    deps = [
        ":console",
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
        "outputs.cc",
        "run.cc",
        "shard.cc",
        "show.cc",
        "train.cc",
    ],
    hdrs = ["outputs.h"],
    deps = [
        ":ci_formats",
        ":configuration",
        ":console",
        ":profile",
        ":summary",
        ":watch",
        "//analysis/sharding:estimate",
        "//analysis/sharding:plan",
        "//analysis/sharding:strategies",
        "//backends/native:cache_space",
        "//backends/package:loader",
        "//compiler/base:decoding",
        "//compiler/base:file",
        "//compiler/base:numpy",
        "//compiler/base:overwrite_guard",
        "//compiler/frontend:cipher",
        "//compiler/frontend:load",
        "//compiler/frontend:opener",
        "//compiler/ir:printer",
        "//compiler/primitives:registry",
        "//compiler/primitives:traits",
        "//compiler/schedule",
        "//compiler/schedule:planner",
        "//compiler/specializer:printer",
        "//tools/driver:checks",
        "//tools/driver:evidence",
        "//tools/driver:inputs",
        "//tools/driver:instance",
        "//tools/driver:jit",
        "//tools/driver:package_check",
        "//tools/driver:packaging",
        "//tools/driver:pipeline",
        "//tools/driver:render",
        "//tools/driver:weights",
        "//tools/page",
        "//tools/train:options",
        "//tools/train:packaged_step",
        "//tools/train:trainer",
        "@env//:abseil",
        "@env//:json",
        "@env//:re2",
    ],
)

cc_module(
    name = "configuration",
    deps = [
        "//compiler/base:decoding",
        "//tools/driver:checks",
        "@env//:abseil",
        "@env//:toml",
    ],
)

cc_module(
    name = "console",
    deps = [
        "//compiler/base:diagnostic",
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
        ":choices",
        ":commands",
        ":last_resort",
        ":sharding_flags",
        ":training_flags",
        "//compiler/base:deep_stack",
        "@env//:cli11",
        "@env//:spdlog",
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
        "@env//:abseil",
    ],
)

cc_module(
    name = "choices",
    deps = ["@env//:cli11"],
)

cc_module(
    name = "training_flags",
    deps = [
        ":choices",
        "//tools/train:options",
        "@env//:abseil",
        "@env//:cli11",
    ],
)

cc_module(
    name = "profile",
    deps = [
        ":console",
        "//tools/driver:pipeline",
        "//tools/driver:render",
        "@env//:abseil",
        "@env//:json",
    ],
)

cc_module(
    name = "sharding_flags",
    deps = [
        ":choices",
        ":commands",
        "//analysis/sharding:strategies",
        "//tools/driver:sharding",
        "@env//:abseil",
    ],
)
