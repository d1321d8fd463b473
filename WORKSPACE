workspace(name = "fgc")

load("//tools/bazel:environment.bzl", "environment")

local_repository(
    name = "rules_cc",
    path = "tools/bazel/rules_cc",
)

environment(name = "env")
