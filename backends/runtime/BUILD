load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:rules.bzl", "embedded_text", "fgc_test")

package(default_visibility = ["//:above_backends"])

# Each comes after those that it includes.
SOURCES = [
    "clocks.h",
    "cores.h",
    "barrier.h",
    "claims.h",
    "crowding.h",
    "stack.h",
    "team.h",
    "cores.c",
    "barrier.c",
    "claims.c",
    "crowding.c",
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
        "crowding.h",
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
