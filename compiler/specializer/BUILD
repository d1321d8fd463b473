load("//tools/bazel:rules.bzl", "cc_module", "fgc_test")

package(default_visibility = ["//:above_compiler"])

cc_module(
    name = "closure_conversion",
    deps = [
        "//compiler/base:diagnostic",
        "//compiler/base:graph_algorithms",
        "//compiler/ir:module",
        "//compiler/primitives:graph_ops",
        "@env//:abseil",
    ],
)

cc_module(
    name = "printer",
    deps = [
        "//compiler/ir:typed_graph",
        "@env//:abseil",
    ],
)

cc_module(
    name = "report",
    deps = [
        ":trace",
        "//compiler/base:diagnostic",
        "//compiler/base:limits",
        "//compiler/ir:typed_graph",
        "//compiler/ops:call",
        "//compiler/primitives:registry",
        "@env//:abseil",
    ],
)

cc_module(
    name = "specializer",
    deps = [
        ":closure_conversion",
        ":report",
        ":trace",
        "//compiler/base:diagnostic",
        "//compiler/base:limits",
        "//compiler/ir:typed_graph",
        "//compiler/ops:application",
        "//compiler/ops:call",
        "//compiler/passes:aliases",
        "//compiler/primitives:graph_ops",
        "//compiler/primitives:registry",
        "@env//:abseil",
    ],
)

cc_module(
    name = "trace",
    deps = [
        "//compiler/base:diagnostic",
        "//compiler/ir:typed_graph",
    ],
)

fgc_test(
    name = "work_order_test",
    data = [
        "//tests/filetests:runnable",
        "//tests/testdata:models",
        "//tests/testdata:programs",
        "//tests/testdata:sharding",
        "//tests/testdata:training",
    ],
    deps = [
        ":printer",
        ":specializer",
        "//compiler/frontend:load",
        "//compiler/frontend:opener",
        "//compiler/ir:printer",
        "//compiler/lower",
        "//tests/support:must",
    ],
)
