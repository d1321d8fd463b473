load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:rules.bzl", "embedded_table", "embedded_text")

package(default_visibility = ["//:above_backends"])

# They stand in for NVIDIA's, under the same names.
HEADERS = glob(["cu*.h"]) + ["nccl.h"]

SOURCES = [
    "machine.h",
    "accesses.c",
    "blas.c",
    "counts.c",
    "events.c",
    "memory.c",
    "nccl.c",
    "streams.c",
    "tensor_cores.c",
    "threads.c",
]

cc_library(
    name = "simulator",
    srcs = SOURCES,
    hdrs = HEADERS,
    # One macro serves signed and unsigned integers.
    copts = ["-Wno-type-limits"],
    includes = ["."],
    linkstatic = True,
    deps = [
        "//backends/host/support",
        "//backends/runtime",
    ],
)

embedded_table(
    name = "headers_table",
    srcs = HEADERS,
)

# Each comes after those that it includes.
INCLUDED = [
    "//backends/runtime:fgc_runtime.h",
    "//backends/native/support:fgc_scalar.h",
    "//backends/host/support:fgc_vector.h",
    "//backends/host/support:fgc_narrow.h",
]

embedded_text(
    name = "sources_text",
    srcs = INCLUDED + SOURCES,
)

filegroup(
    name = "sources",
    srcs = INCLUDED + HEADERS + SOURCES,
)
