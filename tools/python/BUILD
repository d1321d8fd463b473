load("@rules_cc//cc:defs.bzl", "cc_binary")

package(default_visibility = ["//:applications"])

cc_binary(
    name = "_native.abi3.so",
    srcs = ["native.c"],
    linkopts = [
        "-ldl",
        "-pthread",
    ],
    linkshared = True,
    deps = [
        "//backends/package/support:api",
        "//backends/package/support:checksum",
        "@env//:python_headers",
    ],
)

filegroup(
    name = "sources",
    srcs = glob(["fgc/*"]) + ["fgc_command.py"],
)
