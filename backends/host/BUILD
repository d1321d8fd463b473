load("//tools/bazel:rules.bzl", "fgc_library", "fgc_test")

package(default_visibility = ["//:above_backends"])

fgc_library(
    name = "c_printer",
    deps = [
        "//backends/loops:loop_ir",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "cache",
    deps = [
        "//compiler/base:file",
        "//compiler/base:hash",
        "@env//:abseil",
        "@env//:spdlog",
    ],
)

fgc_library(
    name = "contraction",
    deps = [
        ":library",
        ":micro_kernel",
        ":stage_loops",
        ":tiling",
        "//compiler/base:limits",
        "//compiler/ir:core_types",
    ],
)

fgc_library(
    name = "control",
    deps = [
        ":elements",
        ":kernels",
        ":library",
        ":program_info",
        "//compiler/ir:core_types",
        "//compiler/ir:run_time_faults",
        "//compiler/schedule:plan",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "elements",
    deps = [
        "//backends/loops:writer",
        "//compiler/schedule:accesses",
    ],
)

fgc_library(
    name = "generator",
    deps = [
        ":control",
        ":program_info",
        ":unit",
        "//compiler/passes:simplify",
        "//compiler/schedule:frozen",
        "//compiler/schedule:halves",
        "//compiler/schedule:lookups",
        "//compiler/schedule:planner",
        "//compiler/schedule:products",
        "//compiler/schedule:summaries",
        "//compiler/schedule:target",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "host_engine",
    deps = [
        ":cache",
        ":generator",
        ":manifest",
        ":native_program",
        ":toolchain",
        "//backends:executable",
        "//compiler/base:hash",
        "//compiler/ir:printer",
        "//compiler/schedule:frozen",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "kernels",
    deps = [
        ":contraction",
        ":elements",
        ":library",
        ":reduction",
        ":stage_loops",
        "//compiler/schedule:kernel",
    ],
)

fgc_library(
    name = "library",
    textual_hdrs = [
        "//backends/runtime:fgc_runtime_text",
        "//backends/host/support:fgc_control_text",
        "//backends/host/support:fgc_half_text",
        "//backends/host/support:fgc_sort_text",
        "//backends/host/support:fgc_math_text",
        "//backends/host/support:fgc_scalar_text",
        "//backends/host/support:fgc_vector_text",
    ],
    deps = [
        ":c_printer",
        ":unit",
        "//backends/loops:loop_ir",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "loop_nest",
    deps = [
        ":elements",
        "//compiler/schedule:target",
    ],
)

fgc_library(
    name = "manifest",
    deps = [
        ":program_info",
        "@env//:json",
    ],
)

fgc_library(
    name = "micro_kernel",
    deps = [
        ":library",
        "//backends/loops:writer",
        "//compiler/schedule:target",
    ],
)

fgc_library(
    name = "native_program",
    linkopts = ["-ldl"],
    deps = [
        ":cache",
        ":program_info",
        "//backends:executable",
        "//backends/runtime",
        "//compiler/ir:run_time_faults",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "program_info",
    deps = [
        "//backends:executable",
        "//compiler/base:diagnostic",
        "//compiler/ir:module",
    ],
)

fgc_library(
    name = "reduction",
    deps = [
        ":stage_loops",
        "//compiler/eval:evaluate",
    ],
)

fgc_library(
    name = "stage_loops",
    deps = [
        ":loop_nest",
        ":transposing",
        "//compiler/eval:evaluate",
    ],
)

fgc_library(
    name = "tiling",
    deps = ["//compiler/schedule:target"],
)

fgc_library(
    name = "toolchain",
    deps = [
        ":unit",
        "//backends/runtime",
        "//compiler/base:diagnostic",
        "//compiler/base:file",
        "//compiler/schedule:target",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "transposing",
    deps = [":loop_nest"],
)

fgc_library(
    name = "unit",
)

fgc_test(
    name = "tiling_test",
    deps = [":tiling"],
)
