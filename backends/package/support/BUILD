load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:rules.bzl", "embedded_text")

package(default_visibility = ["//:above_backends"])

exports_files(["fgc_api.h"])

cc_library(
    name = "api",
    hdrs = ["fgc_api.h"],
)

cc_library(
    name = "checksum",
    hdrs = ["checksum.h"],
)

# Nothing links this: it is built so that its warnings are seen. Packages compile its text.
cc_library(
    name = "model",
    srcs = [
        "description.h",
        "model.c",
        "model.h",
    ],
    linkstatic = True,
    deps = [
        ":api",
        ":checksum",
        "//backends/runtime",
        "//compiler/base:allowance",
        "//compiler/schedule:processor",
    ],
)

[embedded_text(
    name = file.replace(".", "_") + "_text",
    srcs = [file],
) for file in glob([
    "*.c",
    "*.h",
])]
