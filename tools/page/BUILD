load("//tools/bazel:rules.bzl", "cc_module", "embedded_text")

package(default_visibility = ["//:applications"])

embedded_text(
    name = "frame",
    srcs = ["page.html"],
)

embedded_text(
    name = "style",
    srcs = ["page.css"],
)

embedded_text(
    name = "script",
    # do not sort
    srcs = [
        "model.js",
        "layout.js",
        "view.js",
        "main.js",
    ],
)

cc_module(
    name = "page",
    srcs = [
        ":frame",
        ":script",
        ":style",
    ],
    deps = [
        "//compiler/base:words",
        "//compiler/frontend:dump",
        "//compiler/frontend:graph_names",
        "//compiler/ir:module",
        "//compiler/specializer",
        "@env//:abseil",
        "@env//:json",
    ],
)
