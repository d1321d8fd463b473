load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools/bazel:rules.bzl", "cc_module")

cc_module(
    name = "readers",
    deps = [
        "//compiler/frontend:server_slices",
        "//tools/train:boost_config",
        "//backends/package:contents",
        "//backends/package:loader",
        "//compiler/base:hash",
        "//compiler/base:numpy",
        "//tools/driver:checks",
        "//tools/driver:render",
        "//tools/driver:weights",
        "@env//:abseil",
    ],
)

# Only Clang links this; `./dev fuzz` builds it.
cc_binary(
    name = "fuzzer",
    srcs = ["fuzzer.cc"],
    linkopts = ["-fsanitize=fuzzer"],
    tags = ["manual"],
    deps = [
        ":readers",
        "@env//:abseil",
        "@env//:protobuf",
    ],
)
