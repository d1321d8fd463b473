load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:above_backends"])

cc_module(
    name = "library",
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
        ":team",
        ":tiling",
        "//compiler/ir:core_ops",
        "//compiler/ir:core_types",
    ],
)

cc_module(
    name = "control",
    deps = [
        ":entries",
        "//backends/cuda/support",
        "//backends/native:function_writer",
        "//compiler/ir:core_ops",
        "//compiler/schedule:gpu_contractions",
        "@env//:abseil",
    ],
)

cc_module(
    name = "entries",
    deps = [
        ":kernels",
        ":launches",
        ":library",
        "//backends/loops:elements",
        "//backends/native:step_writer",
    ],
)

cc_module(
    name = "generator",
    deps = [
        ":control",
        "//backends/native:function_writer",
        "//backends/native:program",
        "//compiler/schedule:gpu_contractions",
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
        ":maps",
        ":placing",
        ":reductions",
        ":team",
        "//backends/loops:kernel_writer",
    ],
)

cc_module(
    name = "launches",
    deps = [
        ":residence",
        "//compiler/schedule:plan",
        "@env//:abseil",
    ],
)

cc_module(
    name = "maps",
    deps = [
        ":team",
        "//compiler/ir:core_ops",
    ],
)

cc_module(
    name = "placing",
    deps = [
        ":team",
        "//compiler/ir:core_ops",
    ],
)

cc_module(
    name = "reductions",
    deps = [
        ":team",
        "//compiler/eval:evaluate",
        "//compiler/ir:core_ops",
    ],
)

cc_module(
    name = "residence",
    deps = [
        "//compiler/schedule:gpu_contractions",
        "//compiler/schedule:indexer",
        "//compiler/schedule:plan",
    ],
)

cc_module(
    name = "team",
    deps = [
        "//backends/cuda/support",
        "//backends/loops:elements",
        "//compiler/base:limits",
        "//compiler/schedule:target",
    ],
)

cc_module(
    name = "tiling",
    deps = [
        "//backends/cuda/support",
        "//compiler/schedule:target",
    ],
)
