load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:above_backends"])

cc_module(
    name = "toolkit",
    linkopts = ["-ldl"],
    textual_hdrs = [
        "//backends/cuda/simulator:headers_table",
        "//backends/cuda/simulator:sources_text",
    ],
    deps = [
        "//backends/native:toolchain",
        "@env//:abseil",
    ],
)

cc_module(
    name = "contraction",
    deps = [
        ":grid",
        ":slices",
        ":tiles",
        "@env//:abseil",
    ],
)

cc_module(
    name = "control",
    deps = [
        ":entries",
        "//backends/cuda/support",
        "//backends/native:function_writer",
        "//compiler/ir:core_ops",
        "//compiler/schedule/gpu:library",
        "@env//:abseil",
    ],
)

cc_module(
    name = "entries",
    deps = [
        ":kernels",
        "//backends/loops:elements",
        "//backends/native:step_writer",
        "//compiler/schedule:plan",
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
        ":grid",
        ":maps",
        ":reductions",
        ":scatter_sort",
        "//backends/loops:kernel_writer",
        "//compiler/schedule:plan",
        "@env//:abseil",
    ],
)

cc_module(
    name = "maps",
    deps = [":grid"],
)

cc_module(
    name = "reductions",
    deps = [
        ":grid",
        "//compiler/eval:evaluate",
        "//compiler/ir:core_ops",
    ],
)

cc_module(
    name = "function_pool",
    textual_hdrs = [
        "//backends/cuda/support:texts",
        "//backends/native/support:fgc_control_text",
        "//backends/native/support:fgc_scalar_text",
        "//backends/runtime:fgc_runtime_text",
    ],
    deps = [
        "//backends/loops:c_printer",
        "//backends/loops:loop_ir",
        "//backends/native:program",
        "@env//:abseil",
    ],
)

cc_module(
    name = "grid",
    deps = [
        "//backends/cuda/support",
        "//backends/loops:elements",
        "//compiler/schedule/gpu:geometry",
        "@env//:abseil",
    ],
)

cc_module(
    name = "scatter_sort",
    deps = [
        ":grid",
        "//compiler/ir:core_ops",
    ],
)

cc_module(
    name = "attention",
    deps = [
        ":grid",
        ":slices",
        ":tiles",
        "//compiler/schedule:attention_geometry",
        "@env//:abseil",
    ],
)

cc_module(
    name = "slices",
    deps = [
        ":grid",
        "//compiler/schedule/gpu:operands",
        "@env//:abseil",
    ],
)

cc_module(
    name = "tiles",
    deps = [
        ":grid",
        ":slices",
        "//compiler/schedule/gpu:operands",
    ],
)

cc_module(
    name = "tuning",
    deps = [
        "//backends:executable",
        "//compiler/base:log",
        "//compiler/schedule:target",
        "@env//:abseil",
    ],
)
