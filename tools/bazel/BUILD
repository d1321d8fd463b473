# What the linters need on disk besides the checkout.
filegroup(
    name = "generated_sources",
    srcs = [
        "//backends/host/support:fgc_control_text",
        "//backends/host/support:fgc_half_text",
        "//backends/host/support:fgc_math_text",
        "//backends/host/support:fgc_scalar_text",
        "//backends/host/support:fgc_sort_text",
        "//backends/host/support:fgc_vector_text",
        "//backends/runtime:fgc_runtime_text",
        "//proto:checkpoint_sources",
        "//proto:mindir_sources",
    ],
)
