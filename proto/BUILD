load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//:above_proto"])

genrule(
    name = "mindir_sources",
    srcs = ["mindir.proto"],
    outs = [
        "mindir.pb.cc",
        "mindir.pb.h",
    ],
    cmd = "$(location @env//:protoc) --cpp_out=$(GENDIR) $<",
    tools = ["@env//:protoc"],
)

cc_library(
    name = "mindir",
    srcs = ["mindir.pb.cc"],
    hdrs = ["mindir.pb.h"],
    copts = ["-Wno-error"],
    deps = [
        "@env//:abseil",
        "@env//:protobuf",
    ],
)
