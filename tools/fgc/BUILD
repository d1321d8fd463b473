load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools/bazel:rules.bzl", "fgc_library")

package(default_visibility = ["//:applications"])

fgc_library(
    name = "commands",
    srcs = [
        "bench.cc",
        "check.cc",
        "explain.cc",
        "run.cc",
        "show.cc",
    ],
    deps = [
        ":console",
        ":summary",
        "//analysis/specializer:printer",
        "//backends/host:generator",
        "//compiler/base:file",
        "//compiler/base:numpy",
        "//compiler/frontend:opener",
        "//compiler/ir:printer",
        "//compiler/ops:registry",
        "//compiler/schedule:planner",
        "//tools/driver:inputs",
        "//tools/driver:instance",
        "//tools/driver:pipeline",
        "//tools/driver:render",
        "//tools/driver:weights",
        "@env//:abseil",
        "@env//:json",
    ],
)

fgc_library(
    name = "console",
    deps = [
        "//compiler/base:diagnostic",
        "//tools/driver:render",
        "@env//:abseil",
        "@env//:json",
    ],
)

fgc_library(
    name = "last_resort",
    deps = [":console"],
)

cc_binary(
    name = "fgc",
    srcs = ["main.cc"],
    deps = [
        ":commands",
        ":last_resort",
        "//compiler/base:deep_stack",
        "@env//:cli11",
        "@env//:spdlog",
    ],
)

fgc_library(
    name = "summary",
    deps = [
        ":console",
        "//compiler/base:tensor",
        "@env//:abseil",
    ],
)
