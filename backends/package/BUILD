load("//tools/bazel:rules.bzl", "cc_module")

package(default_visibility = ["//:above_backends"])

cc_module(
    name = "sources",
    srcs = [
        "//backends/package/support:checksum_h_text",
        "//backends/package/support:description_h_text",
        "//backends/package/support:fgc_api_h_text",
        "//backends/package/support:model_c_text",
        "//backends/package/support:model_h_text",
        "//backends/runtime:fgc_runtime_text",
        "//backends/runtime:sources_text",
        "//compiler/schedule:processor_text",
    ],
    deps = [
        ":c_text",
        ":contents",
        ":typed_function",
        "//backends/native:program",
        "@env//:abseil",
    ],
)

cc_module(
    name = "c_text",
    deps = [
        "//compiler/base:dtype",
        "@env//:abseil",
    ],
)

cc_module(
    name = "checksum",
    deps = [
        "@env//:abseil",
        "@env//:xxhash",
    ],
)

cc_module(
    name = "contents",
    deps = [
        ":checksum",
        "//backends:native_engine",
        "//compiler/base:hash",
        "//compiler/pipeline",
        "//compiler/schedule:contraction",
        "@env//:abseil",
    ],
)

cc_module(
    name = "files",
    deps = [
        ":checksum",
        ":installer",
        ":sources",
        "//backends/package/support:api",
        "//compiler/frontend:safetensors",
        "@env//:abseil",
    ],
)

cc_module(
    name = "installer",
    deps = [
        ":manifest",
        "//compiler/base:file",
        "//compiler/base:overwrite_guard",
    ],
)

cc_module(
    name = "integrity",
    deps = [
        ":manifest",
        "//compiler/base:file",
    ],
)

cc_module(
    name = "loader",
    deps = [
        ":integrity",
        ":manifest",
        "//backends:executable",
        "//backends/package/support:api",
        "//compiler/frontend:safetensors",
        "@env//:abseil",
    ],
)

cc_module(
    name = "manifest",
    deps = [
        ":c_text",
        ":checksum",
        ":contents",
        "//backends/package/support:api",
        "//compiler/base:file",
        "@env//:abseil",
        "@env//:json",
    ],
)

cc_module(
    name = "typed_function",
    deps = [
        ":c_text",
        ":contents",
        "//backends/loops:c_printer",
        "@env//:abseil",
    ],
)
