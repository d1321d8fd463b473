load("//tools/bazel:rules.bzl", "cc_module", "fgc_test")

package(default_visibility = ["//:above_backends"])

cc_module(
    name = "launch",
    deps = ["@env//:abseil"],
)

cc_module(
    name = "seats",
)

fgc_test(
    name = "seats_test",
    deps = [":seats"],
)

cc_module(
    name = "mpi",
    implementation_deps = [
        ":seats",
        "//compiler/base:allowance",
    ],
    linkopts = ["-ldl"],
    deps = [
        ":launch",
        ":seats",
        ":transport",
        "//compiler/base:allowance",
        "@env//:abseil",
    ],
)

cc_module(
    name = "exchanger",
    hot = True,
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
