load("//tests/support:rules.bzl", "fgc_pytest")

fgc_pytest(
    name = "differential_test",
    data = glob(["differential/*.py"]),
)

fgc_pytest(
    name = "numpy_test",
    data = ["numpy_programs.py"],
)

fgc_pytest(
    name = "layers_test",
    data = [
        "layer_programs.py",
        "numpy_programs.py",
        "//backends/package/support:fgc_api.h",
        "//tools/dev:as_package.py",
        "//tools/dev:package_runner.c",
    ],
)
