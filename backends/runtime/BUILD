load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:rules.bzl", "embedded_text")

package(default_visibility = ["//:above_backends"])

# It depends on libc and pthreads alone.
cc_library(
    name = "runtime",
    srcs = [
        "barrier.c",
        "barrier.h",
        "claims.c",
        "claims.h",
        "cores.c",
        "cores.h",
        "instance.c",
    ],
    hdrs = ["fgc_runtime.h"],
    linkopts = ["-pthread"],
    linkstatic = True,
)

embedded_text(
    name = "fgc_runtime_text",
    src = "fgc_runtime.h",
)
