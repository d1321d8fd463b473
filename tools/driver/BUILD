load("//tools/bazel:rules.bzl", "fgc_library")

package(default_visibility = ["//:applications"])

fgc_library(
    name = "inputs",
    deps = [
        "//compiler/base:diagnostic",
        "//compiler/base:numpy",
        "//compiler/ir:module",
        "//compiler/ir:parser",
        "//compiler/ir:run_time_faults",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "instance",
    deps = [
        ":pipeline",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "pipeline",
    deps = [
        ":inputs",
        ":weights",
        "//analysis/specializer",
        "//backends:executable",
        "//backends/host:host_engine",
        "//backends/interpreter",
        "//compiler/base:diagnostic",
        "//compiler/base:hash",
        "//compiler/base:limits",
        "//compiler/frontend:load",
        "//compiler/ir:parser",
        "//compiler/ir:printer",
        "//compiler/ir:typed_graph",
        "//compiler/ir:verifier",
        "//compiler/lower",
        "//compiler/passes:simplify",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "render",
    deps = [
        "//compiler/base:diagnostic",
        "//compiler/base:file",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "weights",
    deps = [
        "//compiler/base:numpy",
        "//compiler/frontend:checkpoint",
        "//compiler/frontend:load",
        "//compiler/frontend:safetensors",
        "//compiler/ir:module",
        "@env//:abseil",
    ],
)
