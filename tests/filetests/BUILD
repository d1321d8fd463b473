load("//tests/support:rules.bzl", "fgc_pytest")

fgc_pytest(
    name = "file_test",
    data = glob(["*/**"]) + ["//:docs/operators.md"],
)

# Programs that tests in C++ use too.
filegroup(
    name = "runnable",
    srcs = glob(["run/*.fg"]),
    visibility = ["//:above_compiler"],
)
