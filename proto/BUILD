load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//:above_proto"])

SCHEMAS = [
    "checkpoint",
    "mindir",
]

[genrule(
    name = schema + "_sources",
    srcs = [schema + ".proto"],
    outs = [
        schema + ".pb.cc",
        schema + ".pb.h",
    ],
    cmd = "$(location @env//:protoc) --cpp_out=$(GENDIR) $<",
    tools = ["@env//:protoc"],
) for schema in SCHEMAS]

[cc_library(
    name = schema,
    srcs = [schema + ".pb.cc"],
    hdrs = [schema + ".pb.h"],
    copts = ["-Wno-error"],
    deps = [
        "@env//:abseil",
        "@env//:protobuf",
    ],
) for schema in SCHEMAS]
