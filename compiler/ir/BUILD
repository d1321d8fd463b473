load("//tools/bazel:rules.bzl", "fgc_library")

package(default_visibility = ["//:above_compiler"])

fgc_library(
    name = "abstract",
    deps = [
        ":extent",
        ":module",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "builder",
    srcs = [
        "fold.cc",
        "fold.h",
    ],
    deps = [
        ":core_types",
        ":module",
        "//compiler/eval:evaluate",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "closure_table",
    deps = [":abstract"],
)

fgc_library(
    name = "core_types",
    deps = [":module"],
)

fgc_library(
    name = "extent",
    deps = [
        ":module",
        "//compiler/base:polynomial",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "lexer",
    deps = ["@env//:abseil"],
)

fgc_library(
    name = "literal",
    deps = [
        "//compiler/base:id",
        "//compiler/base:tensor",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "module",
    deps = [
        ":literal",
        ":op_kind",
        "//compiler/base:diagnostic",
        "//compiler/base:id",
        "//compiler/base:tensor",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "op_kind",
)

fgc_library(
    name = "parser",
    deps = [
        ":lexer",
        ":module",
        ":printer",
        "//compiler/base:diagnostic",
        "//compiler/base:limits",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "printer",
    deps = [
        ":module",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "references",
    deps = [
        ":abstract",
        ":writes",
    ],
)

fgc_library(
    name = "rewriter",
    deps = [
        ":builder",
        ":module",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "run_time_faults",
    deps = [
        ":module",
        "//compiler/base:diagnostic",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "typed_graph",
    deps = [
        ":abstract",
        ":closure_table",
        ":module",
        ":references",
    ],
)

fgc_library(
    name = "verifier",
    deps = [
        ":core_types",
        ":module",
        "//compiler/base:diagnostic",
        "@env//:abseil",
    ],
)

fgc_library(
    name = "writes",
    deps = [":module"],
)
