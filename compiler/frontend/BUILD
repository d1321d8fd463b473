load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:above_compiler"])

cc_module(
    name = "attributes",
    deps = [
        "//compiler/base:limits",
        "//compiler/ir:module",
        "//proto:mindir",
        "@env//:abseil",
    ],
)

cc_module(
    name = "checkpoint",
    deps = [
        ":cipher",
        ":pieces",
        ":wire",
        "//compiler/base:file",
        "//compiler/base:hash",
        "//compiler/base:tensor",
        "//proto:checkpoint",
        "@env//:abseil",
        "@env//:icu",
        "@env//:protobuf",
        "@env//:zlib",
    ],
)

cc_module(
    name = "cipher",
    deps = [
        "//compiler/base:diagnostic",
        "@env//:abseil",
        "@env//:crypto",
    ],
)

cc_module(
    name = "dialects",
    deps = [
        "//compiler/ir:module",
        "//compiler/primitives:graph_ops",
        "//compiler/primitives:traits",
        "@env//:abseil",
    ],
)

cc_module(
    name = "dump",
    deps = [
        ":dialects",
        ":dump_listing",
        ":dump_text",
        "//compiler/base:limits",
        "//compiler/ir:module",
        "@env//:abseil",
        "@env//:re2",
    ],
)

cc_module(
    name = "dump_listing",
    deps = [
        ":dump_text",
        "@env//:abseil",
    ],
)

cc_module(
    name = "dump_text",
    deps = [
        "//compiler/base:words",
        "//compiler/ir:abstract",
        "@env//:abseil",
    ],
)

cc_module(
    name = "graph_names",
    deps = [
        "@env//:abseil",
        "@env//:re2",
    ],
)

cc_module(
    name = "load",
    deps = [
        ":dump",
        ":log_text",
        ":mindir",
        ":opener",
        "//compiler/base:decoding",
        "//compiler/ir:module",
        "//compiler/ir:parser",
        "//compiler/ir:verifier",
        "//compiler/passes:aliases",
        "@env//:abseil",
    ],
)

cc_module(
    name = "mindir",
    deps = [
        ":attributes",
        ":dialects",
        ":opener",
        ":wire",
        "//compiler/base:limits",
        "//compiler/ir:module",
        "//compiler/primitives:graph_ops",
        "//compiler/primitives:traits",
        "//proto:mindir",
        "@env//:abseil",
    ],
)

cc_module(
    name = "opener",
    deps = [
        ":cipher",
        "//compiler/base:decoding",
        "//compiler/base:file",
        "@env//:abseil",
    ],
)

cc_module(
    name = "safetensors",
    deps = [
        "//compiler/base:file",
        "//compiler/base:tensor",
        "@env//:abseil",
        "@env//:json",
        "@env//:zlib",
    ],
)

cc_module(
    name = "wire",
    deps = [
        "@env//:abseil",
        "@env//:protobuf",
    ],
)

cc_module(
    name = "log_text",
    deps = [
        "//compiler/base:decoding",
        "//compiler/base:file",
        "//compiler/base:limits",
        "@env//:abseil",
        "@env//:re2",
    ],
)

cc_module(
    name = "pieces",
    deps = [
        "//compiler/base:diagnostic",
        "//compiler/base:file",
        "//compiler/base:tensor",
        "@env//:abseil",
    ],
)

cc_module(
    name = "server_slices",
    deps = [
        ":checkpoint",
        ":opener",
        "@env//:abseil",
    ],
)
