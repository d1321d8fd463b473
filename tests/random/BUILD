load("//tests/support:rules.bzl", "fgc_pytest")

fgc_pytest(
    name = "differential_test",
    data = glob(["differential/*.py"]),
)

fgc_pytest(
    name = "numpy_test",
    data = ["numpy_programs.py"],
)
