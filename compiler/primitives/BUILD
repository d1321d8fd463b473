load("//tools/bazel:rules.bzl", "cc_module", "fgc_test")

package(default_visibility = ["//:above_compiler"])

cc_module(
    name = "registry",
    srcs = [
        "activations.cc",
        "attention.cc",
        "blocks.cc",
        "boxes.cc",
        "collectives.cc",
        "colours.cc",
        "complex_numbers.cc",
        "convolutions.cc",
        "creation.cc",
        "ctc.cc",
        "decoding.cc",
        "diagonals.cc",
        "distances.cc",
        "dropout.cc",
        "effects.cc",
        "einsum.cc",
        "elementwise.cc",
        "environments.cc",
        "experts.cc",
        "fake_quantization.cc",
        "fourier_transforms.cc",
        "fractional_pooling.cc",
        "gathers.cc",
        "grid_sampling.cc",
        "higher_order.cc",
        "index_arithmetic.cc",
        "linear_algebra.cc",
        "losses.cc",
        "margin_losses.cc",
        "matmul.cc",
        "norm_gradients.cc",
        "norm_scaling.cc",
        "normalization.cc",
        "optimizers.cc",
        "overflow.cc",
        "padding.cc",
        "paged_attention.cc",
        "pooling.cc",
        "python_numbers.cc",
        "random.cc",
        "recurrent.cc",
        "recurrent_cells.cc",
        "reductions.cc",
        "regions.cc",
        "reshaping.cc",
        "resizing.cc",
        "rotary_embedding.cc",
        "sampling.cc",
        "scans_and_sorts.cc",
        "scatters.cc",
        "segments.cc",
        "sequences.cc",
        "shape_functors.cc",
        "slicing.cc",
        "sparse_optimizers.cc",
        "sparse_tensors.cc",
        "special_functions.cc",
        "statistics.cc",
        "tuple_indices.cc",
        "uniques.cc",
    ],
    hdrs = ["families.h"],
    deps = [
        ":annotations",
        ":complex_forms",
        ":derived",
        ":draws",
        ":indices",
        ":layouts",
        ":loss_reduction",
        ":no_axis",
        ":pullback",
        ":windows",
        "//compiler/base:limits",
        "//compiler/ir:closure_table",
        "//compiler/ir:core_types",
        "//compiler/math:attention",
        "//compiler/math:bessel",
        "//compiler/math:collectives",
        "//compiler/math:composites",
        "//compiler/math:convolution",
        "//compiler/math:factorizations",
        "//compiler/math:fourier",
        "//compiler/math:interpolation",
        "//compiler/math:loops",
        "//compiler/math:mathematics",
        "//compiler/math:matrices",
        "//compiler/math:optimizers",
        "//compiler/math:row_gradient",
        "//compiler/math:special",
        "//compiler/math:spectra",
        "//compiler/ops:aliasing_forms",
        "//compiler/ops:decomposition",
        "//compiler/ops:lowering_call",
        "//compiler/ops:operator",
        "//compiler/ops:pointwise",
        "@env//:abseil",
    ],
)

cc_module(
    name = "indices",
    deps = [
        ":no_axis",
        "//compiler/math:mathematics",
        "//compiler/ops:lowering_call",
    ],
)

cc_module(
    name = "no_axis",
)

cc_module(
    name = "windows",
    deps = [
        "//compiler/math:convolution",
        "//compiler/ops:lowering_call",
    ],
)

cc_module(
    name = "annotations",
)

cc_module(
    name = "derived",
    deps = ["@env//:abseil"],
)

cc_module(
    name = "graph_ops",
    deps = ["//compiler/ir:module"],
)

cc_module(
    name = "traits",
    deps = [
        ":derived",
        "@env//:abseil",
    ],
)

fgc_test(
    name = "traits_test",
    deps = [
        ":graph_ops",
        ":registry",
        ":traits",
    ],
)

cc_module(
    name = "complex_forms",
    deps = [
        "//compiler/math:mathematics",
        "//compiler/ops:operator",
        "//compiler/ops:pointwise",
        "@env//:abseil",
    ],
)

cc_module(
    name = "draws",
    deps = [
        ":annotations",
        "//compiler/math:composites",
        "//compiler/ops:decomposition",
    ],
)

cc_module(
    name = "layouts",
    deps = ["//compiler/ops:decomposition"],
)

cc_module(
    name = "loss_reduction",
    deps = ["//compiler/ops:lowering_call"],
)

cc_module(
    name = "pullback",
    deps = [
        "//compiler/gradient:differentiate",
        "//compiler/ir:inlining",
        "//compiler/ops:lowering_call",
        "//compiler/ops:operator",
        "//compiler/passes:expand_composites",
        "@env//:abseil",
    ],
)
