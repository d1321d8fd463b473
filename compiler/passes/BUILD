load("//tools/bazel:rules.bzl", "fgc_library")

package(default_visibility = ["//:above_compiler"])

fgc_library(
    name = "carried_values",
    deps = [
        "//compiler/ir:core_types",
        "//compiler/ir:module",
    ],
)

fgc_library(
    name = "simplify",
    deps = [
        ":carried_values",
        "//compiler/ir:module",
        "//compiler/ir:rewriter",
    ],
)
