load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:above_backends"])

cc_module(
    name = "contraction",
    deps = [
        ":function_pool",
        ":loop_nest",
        ":micro_kernel",
        "//compiler/base:limits",
        "//compiler/ir:core_ops",
    ],
)

cc_module(
    name = "control",
    deps = [
        ":function_pool",
        ":kernels",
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
        ":attention",
        ":contraction",
        ":function_pool",
        ":reduction",
        ":stage_loops",
        "//backends/loops:kernel_writer",
        "//compiler/schedule:plan",
        "@env//:abseil",
    ],
)

cc_module(
    name = "loop_nest",
    deps = [
        "//backends/loops:elements",
        "//compiler/schedule/host:geometry",
        "//compiler/schedule/host:kernel_schedule",
        "@env//:abseil",
    ],
)

cc_module(
    name = "micro_kernel",
    deps = [
        ":function_pool",
        "//backends/loops:writer",
        "//compiler/schedule/host:kernel_schedule",
    ],
)

cc_module(
    name = "reduction",
    deps = [
        ":loop_nest",
        "//compiler/eval:evaluate",
        "//compiler/ir:core_ops",
        "@env//:abseil",
    ],
)

cc_module(
    name = "stage_loops",
    deps = [
        ":loop_nest",
        "//compiler/eval:evaluate",
        "//compiler/ir:core_ops",
    ],
)

cc_module(
    name = "function_pool",
    textual_hdrs = [
        "//backends/runtime:fgc_runtime_text",
        "//backends/native/support:fgc_control_text",
        "//backends/host/support:fgc_narrow_text",
        "//backends/host/support:fgc_dot_text",
        "//backends/host/support:fgc_softmax_text",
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
    name = "attention",
    deps = [
        ":function_pool",
        ":loop_nest",
        ":micro_kernel",
        "//compiler/base:limits",
        "//compiler/schedule:attention_geometry",
    ],
)
