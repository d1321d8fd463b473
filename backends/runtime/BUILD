load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:rules.bzl", "embedded_text", "fgc_test")

package(default_visibility = ["//:above_backends"])

exports_files(["fgc_runtime.h"])

# Each comes after those that it includes.
SOURCES = [
    "clocks.h",
    "affinity.h",
    "barrier.h",
    "work_stealing.h",
    "contention.h",
    "stack.h",
    "team.h",
    "affinity.c",
    "barrier.c",
    "work_stealing.c",
    "contention.c",
    "stack.c",
    "team.c",
    "instance.c",
]

embedded_text(
    name = "sources_text",
    # do not sort
    srcs = [
        "//compiler/base:allowance.h",
        "//compiler/base:allowance.c",
    ] + SOURCES,
)

# It depends on libc and pthreads alone.
cc_library(
    name = "runtime",
    srcs = SOURCES,
    hdrs = [
        "contention.h",
        "fgc_runtime.h",
    ],
    linkopts = ["-pthread"],
    linkstatic = True,
    deps = ["//compiler/base:allowance"],
)

fgc_test(
    name = "runtime_test",
    deps = [":runtime"],
)

embedded_text(
    name = "fgc_runtime_text",
    srcs = ["fgc_runtime.h"],
)
