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

# A test checks that every pass has one of these.
filegroup(
    name = "opt",
    srcs = glob(["opt/*.fg"]),
    visibility = ["//tests/e2e:__pkg__"],
)
