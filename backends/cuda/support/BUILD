load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:rules.bzl", "embedded_text")

package(default_visibility = ["//:above_backends"])

cc_library(
    name = "support",
    hdrs = [
        "device.h",
        "status.h",
    ],
    deps = ["//backends/runtime"],
)

# Programs are built from the texts below. This holds the C to the project's warnings.
cc_library(
    name = "checked",
    srcs = [
        "device.c",
        "exchange.c",
        "multiply.c",
        "profile.c",
        "stream.c",
        "stream.h",
    ],
    linkstatic = True,
    deps = [
        ":support",
        "//backends/cuda/simulator",
    ],
)

# In each, a file comes after those that it includes.
TEXTS = {
    "device_header": ["device.h"],
    "exchange": ["exchange.c"],
    "halves": ["halves.cuh"],
    "host_halves": [
        "//backends/host/support:fgc_vector.h",
        "//backends/host/support:fgc_narrow.h",
    ],
    "kernels": [
        "status.h",
        "instructions.cuh",
        "kernels.cuh",
        "sort.cuh",
    ],
    "runtime": [
        "status.h",
        "stream.c",
        "device.c",
        "multiply.c",
        "profile.c",
    ],
    "stream_header": ["stream.h"],
    "tiles": [
        "slices.cuh",
        "thread_tiles.cuh",
        "warp_tiles.cuh",
        "warpgroup_tiles.cuh",
        "attention.cuh",
    ],
}

[embedded_text(
    name = name + "_text",
    srcs = files,
) for name, files in TEXTS.items()]

filegroup(
    name = "texts",
    srcs = [name + "_text" for name in TEXTS],
)
