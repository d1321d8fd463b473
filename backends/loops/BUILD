load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:above_backends"])

cc_module(
    name = "loop_ir",
    deps = [
        "//compiler/base:tensor",
        "//compiler/ir:op_kind",
    ],
)

cc_module(
    name = "writer",
    deps = [
        ":loop_ir",
        "@env//:abseil",
    ],
)

cc_module(
    name = "c_printer",
    deps = [
        ":loop_ir",
        "@env//:abseil",
    ],
)

cc_module(
    name = "elements",
    deps = [
        ":writer",
        "//compiler/ir:core_ops",
        "//compiler/schedule:accesses",
    ],
)

cc_module(
    name = "kernel_writer",
    deps = [
        ":elements",
        "//compiler/schedule:kernel",
    ],
)
