load("//tools/bazel:rules.bzl", "cc_module", "fgc_test")

package(default_visibility = ["//:above_backends"])

cc_module(
    name = "launch",
    deps = [
        "//compiler/base:process",
        "@env//:abseil",
    ],
)

cc_module(
    name = "core_sharing",
)

fgc_test(
    name = "core_sharing_test",
    deps = [":core_sharing"],
)

cc_module(
    name = "mpi",
    implementation_deps = [
        ":core_sharing",
        "//compiler/base:allowance",
    ],
    linkopts = ["-ldl"],
    deps = [
        ":core_sharing",
        ":launch",
        ":mailbox",
        ":transport",
        "//compiler/base:allowance",
        "@env//:abseil",
    ],
)

cc_module(
    name = "exchanger",
    cxxopts = ["-O2"],
    deps = [
        ":transport",
        "//compiler/ir:collective",
        "@env//:abseil",
    ],
)

cc_module(
    name = "ranks",
    deps = [
        ":transport",
        "//backends:executable",
        "//compiler/partition",
    ],
)

cc_module(
    name = "threads",
    deps = [
        ":transport",
        "@env//:abseil",
    ],
)

cc_module(
    name = "transport",
    deps = [
        "//compiler/base:diagnostic",
        "//compiler/base:tensor",
    ],
)

cc_module(
    name = "mailbox",
    deps = [
        "//compiler/base:diagnostic",
    ],
)
