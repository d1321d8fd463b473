load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:applications"])

cc_module(
    name = "served_weight",
    cxxopts = ["-O2"],
    deps = [
        "//compiler/base:hash",
        "//compiler/frontend:pieces",
        "//compiler/ir:module",
        "//compiler/training:intent",
        "//compiler/training:weight_groups",
        "//tools/driver:weights",
        "@env//:abseil",
    ],
)

cc_module(
    name = "table_memory",
    deps = [
        "//compiler/base:diagnostic",
        "//compiler/base:file",
        "//compiler/base:tensor",
        "@env//:abseil",
    ],
)

cc_module(
    name = "row_store",
    cxxopts = ["-O2"],
    deps = [
        ":copy_rows",
        ":served_weight",
        ":table_memory",
        "//compiler/pipeline",
        "//compiler/training:options",
        "//tools/driver:model",
        "//tools/driver:step_program",
    ],
)

cc_module(
    name = "requests",
    deps = [
        "//backends/ranks:mailbox",
    ],
)

cc_module(
    name = "setup",
    deps = [
        ":options",
        ":served_weight",
        "//compiler/training:options",
        "//tools/driver:model",
    ],
)

cc_module(
    name = "server",
    deps = [
        ":requests",
        ":setup",
        ":slice",
        ":table_memory",
        "//backends/ranks:mailbox",
        "//compiler/frontend:server_slices",
        "//compiler/training:optimizer",
        "@env//:abseil",
    ],
)

cc_module(
    name = "client",
    cxxopts = ["-O2"],
    deps = [
        ":copy_rows",
        ":requests",
        ":row_store",
        ":setup",
        "//compiler/frontend:server_slices",
    ],
)

cc_module(
    name = "distinct_rows",
    cxxopts = ["-O3"],
    deps = [
        ":copy_rows",
        "//compiler/base:tensor",
    ],
)

cc_module(
    name = "cache_directory",
    cxxopts = ["-O2"],
    deps = [
        "//compiler/base:tensor",
        "@env//:abseil",
    ],
)

cc_module(
    name = "embedding_cache",
    cxxopts = ["-O2"],
    deps = [
        ":cache_directory",
        ":client",
        ":distinct_rows",
        "//compiler/training:optimizer",
        "@env//:abseil",
    ],
)

cc_module(
    name = "served_program",
    deps = [
        ":embedding_cache",
        "//backends:executable",
        "//compiler/training:step",
    ],
)

cc_module(
    name = "jit_servers",
    deps = [
        ":server",
        ":table_memory",
        ":worker",
        "//analysis/sharding:strategies",
        "//compiler/pipeline",
        "//compiler/training:optimizer",
        "//tools/driver:lockstep",
        "@env//:json",
    ],
)

cc_module(
    name = "served_jit",
    deps = [
        ":jit_servers",
        "//analysis/sharding:plan",
        "//compiler/passes:simplify",
        "//compiler/pipeline",
        "//compiler/training:exposed_rows",
        "//compiler/training:intent",
        "//tools/driver:jit",
        "//tools/driver:packaging",
        "//tools/driver:sharded_jit",
        "@env//:abseil",
        "@env//:json",
    ],
)

cc_module(
    name = "worker",
    deps = [
        ":served_program",
        ":server",
        ":table_memory",
        "//compiler/frontend:server_slices",
        "//compiler/pipeline",
        "//compiler/training:optimizer",
        "//tools/driver:step_program",
        "@env//:abseil",
    ],
)

cc_module(
    name = "options",
)

cc_module(
    name = "slice",
    cxxopts = ["-O2"],
    deps = [
        ":row_store",
        "@env//:abseil",
    ],
)

cc_module(
    name = "copy_rows",
)
