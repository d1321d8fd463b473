load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:above_compiler"])

cc_module(
    name = "activity",
    deps = [
        "//compiler/base:graph_algorithms",
        "//compiler/ir:core_ops",
        "//compiler/ir:module",
        "//compiler/math:composites",
    ],
)

cc_module(
    name = "adjoints",
    deps = [
        ":records",
        ":tape",
        "@env//:abseil",
    ],
)

cc_module(
    name = "backward",
    deps = [
        ":adjoints",
        ":rules",
        "//compiler/ir:core_ops",
        "//compiler/math:arrays",
    ],
)

cc_module(
    name = "differentiate",
    deps = [
        ":backward",
        "//compiler/base:diagnostic",
        "//compiler/ir:core_ops",
        "//compiler/ir:module",
        "//compiler/math:arrays",
        "//compiler/passes:simplify",
        "//compiler/passes:wrapper",
    ],
)

cc_module(
    name = "records",
    deps = [
        "//compiler/ir:builder",
        "//compiler/math:arrays",
    ],
)

cc_module(
    name = "rules",
    deps = [
        ":adjoints",
        "//compiler/ir:core_ops",
        "//compiler/ir:core_types",
        "//compiler/math:composites",
        "//compiler/math:convolution",
    ],
)

cc_module(
    name = "tape",
    deps = [
        ":activity",
        "//compiler/ir:core_ops",
        "@env//:abseil",
    ],
)
