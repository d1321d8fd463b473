load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:above_compiler"])

exports_files(["pytest.sh"])

cc_module(
    name = "must",
    testonly = True,
    deps = [
        "//compiler/base:diagnostic",
        "@env//:catch2",
    ],
)

filegroup(
    name = "python",
    srcs = glob(["*.py"]),
)
