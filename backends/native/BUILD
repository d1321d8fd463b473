load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:above_backends"])

cc_module(
    name = "loader",
    linkopts = ["-ldl"],
    deps = [
        ":cache",
        ":program",
        "//backends:executable",
        "//backends/runtime",
        "//compiler/ir:run_time_errors",
        "@env//:abseil",
    ],
)

cc_module(
    name = "cache_space",
    deps = [
        "//compiler/base:diagnostic",
        "//compiler/base:file",
        "//compiler/base:log",
        "@env//:abseil",
    ],
)

cc_module(
    name = "cache",
    deps = [
        ":cache_space",
        "//backends/runtime",
        "//compiler/base:bulk_hash",
        "//compiler/base:file",
        "//compiler/base:hash",
        "//compiler/base:log",
        "@env//:abseil",
    ],
)

cc_module(
    name = "function_writer",
    deps = [
        ":step_writer",
        "//compiler/ir:core_ops",
        "//compiler/ir:run_time_errors",
        "@env//:abseil",
    ],
)

cc_module(
    name = "manifest",
    deps = [
        ":program",
        "@env//:json",
    ],
)

cc_module(
    name = "program",
    deps = [
        "//backends:executable",
        "//compiler/base:diagnostic",
        "//compiler/ir:module",
        "//compiler/schedule:plan",
        "@env//:abseil",
        "@env//:re2",
    ],
)

cc_module(
    name = "step_writer",
    deps = [
        ":program",
        "//backends/loops:elements",
        "//compiler/ir:core_ops",
        "//compiler/ir:core_types",
        "//compiler/ir:run_time_errors",
        "//compiler/schedule:plan",
    ],
)

cc_module(
    name = "toolchain",
    deps = [
        ":cache",
        ":program",
        "//backends/runtime",
        "//compiler/base:diagnostic",
        "//compiler/base:file",
        "//compiler/base:hash",
        "//compiler/base:log",
        "//compiler/base:process",
        "//compiler/schedule:target",
        "@env//:abseil",
    ],
)

cc_module(
    name = "cache_key",
    deps = [
        "//compiler/base:hash",
        "@env//:abseil",
        "@env//:boost",
    ],
)
