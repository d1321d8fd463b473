load("//tools/bazel:rules.bzl", "cc_module", "fgc_test")

package(default_visibility = ["//:above_backends"])

cc_module(
    name = "contraction",
    deps = [
        ":library",
        ":micro_kernel",
        ":stage_loops",
        ":tiling",
        "//compiler/base:limits",
        "//compiler/ir:core_ops",
        "//compiler/ir:core_types",
    ],
)

cc_module(
    name = "control",
    deps = [
        ":kernels",
        ":library",
        "//backends/native:function_writer",
        "//backends/native:program",
        "//compiler/schedule:plan",
        "@env//:abseil",
    ],
)

cc_module(
    name = "generator",
    deps = [
        ":control",
        "//backends/native:function_writer",
        "//backends/native:program",
        "//compiler/schedule:planner",
        "//compiler/schedule:target",
        "@env//:abseil",
    ],
)

cc_module(
    name = "kernels",
    deps = [
        ":contraction",
        ":library",
        ":reduction",
        ":stage_loops",
        "//backends/loops:kernel_writer",
        "//compiler/schedule:kernel",
    ],
)

cc_module(
    name = "library",
    textual_hdrs = [
        "//backends/runtime:fgc_runtime_text",
        "//backends/native/support:fgc_control_text",
        "//backends/host/support:fgc_half_text",
        "//backends/host/support:fgc_sort_text",
        "//backends/host/support:fgc_math_text",
        "//backends/native/support:fgc_scalar_text",
        "//backends/host/support:fgc_vector_text",
    ],
    deps = [
        "//backends/loops:c_printer",
        "//backends/loops:loop_ir",
        "//backends/native:program",
        "@env//:abseil",
    ],
)

cc_module(
    name = "loop_nest",
    deps = [
        "//backends/loops:elements",
        "//compiler/schedule:target",
    ],
)

cc_module(
    name = "micro_kernel",
    deps = [
        ":library",
        "//backends/loops:writer",
        "//compiler/schedule:target",
    ],
)

cc_module(
    name = "reduction",
    deps = [
        ":stage_loops",
        "//compiler/eval:evaluate",
        "//compiler/ir:core_ops",
        "@env//:abseil",
    ],
)

cc_module(
    name = "stage_loops",
    deps = [
        ":loop_nest",
        ":transposing",
        "//compiler/eval:evaluate",
        "//compiler/ir:core_ops",
    ],
)

cc_module(
    name = "tiling",
    deps = ["//compiler/schedule:target"],
)

cc_module(
    name = "transposing",
    deps = [":loop_nest"],
)

fgc_test(
    name = "tiling_test",
    deps = [":tiling"],
)
