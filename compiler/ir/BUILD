load("//tools/bazel:rules.bzl", "cc_module", "fgc_test")

package(default_visibility = ["//:above_compiler"])

cc_module(
    name = "abstract",
    deps = [
        ":extent",
        ":module",
        "//compiler/base:limits",
        "@env//:abseil",
    ],
)

cc_module(
    name = "builder",
    srcs = ["fold.cc"],
    hdrs = ["fold.h"],
    deps = [
        ":attribute_fields",
        ":core_ops",
        ":core_types",
        ":module",
        "//compiler/eval:evaluate",
        "@env//:abseil",
    ],
)

cc_module(
    name = "closure_table",
    deps = [":abstract"],
)

cc_module(
    name = "core_types",
    deps = [
        ":core_ops",
        ":module",
    ],
)

cc_module(
    name = "extent",
    deps = [
        ":module",
        "//compiler/base:polynomial",
        "@env//:abseil",
    ],
)

cc_module(
    name = "lexer",
    deps = ["@env//:abseil"],
)

cc_module(
    name = "literal",
    deps = [
        "//compiler/base:id",
        "//compiler/base:tensor",
        "@env//:abseil",
    ],
)

cc_module(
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

cc_module(
    name = "op_kind",
    deps = ["@env//:abseil"],
)

cc_module(
    name = "parser",
    deps = [
        ":attribute_fields",
        ":core_ops",
        ":core_types",
        ":lexer",
        ":module",
        ":printer",
        "//compiler/base:diagnostic",
        "//compiler/base:limits",
        "@env//:abseil",
    ],
)

cc_module(
    name = "printer",
    deps = [
        ":attribute_fields",
        ":module",
        "@env//:abseil",
    ],
)

cc_module(
    name = "references",
    deps = [
        ":abstract",
        ":writes",
    ],
)

cc_module(
    name = "rewriter",
    deps = [
        ":builder",
        ":core_ops",
        ":module",
        "@env//:abseil",
    ],
)

cc_module(
    name = "typed_graph",
    deps = [
        ":abstract",
        ":closure_table",
        ":module",
        ":references",
    ],
)

cc_module(
    name = "verifier",
    deps = [
        ":core_ops",
        ":core_types",
        ":module",
        "//compiler/base:diagnostic",
        "@env//:abseil",
    ],
)

cc_module(
    name = "writes",
    deps = [":module"],
)

cc_module(
    name = "collective",
    deps = [
        ":op_kind",
        "//compiler/base:tensor",
    ],
)

fgc_test(
    name = "fold_test",
    deps = [
        ":builder",
        ":core_ops",
        ":core_types",
        "//compiler/eval:evaluate",
    ],
)

cc_module(
    name = "attribute_fields",
    deps = [
        ":core_ops",
        "@env//:abseil",
    ],
)

cc_module(
    name = "core_ops",
    deps = [
        ":collective",
        ":module",
        "//compiler/base:codes",
    ],
)

cc_module(
    name = "run_time_errors",
    deps = [
        ":core_ops",
        ":module",
        "//compiler/base:diagnostic",
        "@env//:abseil",
    ],
)

cc_module(
    name = "flops",
    deps = [
        ":core_ops",
        ":core_types",
        ":module",
    ],
)

fgc_test(
    name = "attribute_fields_test",
    deps = [":attribute_fields"],
)

cc_module(
    name = "uses",
    deps = [":module"],
)

cc_module(
    name = "inlining",
    deps = [
        ":builder",
        ":core_ops",
        ":module",
        ":rewriter",
        "@env//:abseil",
    ],
)
