load("//tools/bazel:rules.bzl", "fgc_test")

package(default_visibility = ["//:applications"])

fgc_test(
    name = "allocation_test",
    data = glob(["fixtures/**"]),
    linkopts = ["-Wl,--wrap=malloc,--wrap=calloc,--wrap=aligned_alloc,--wrap=_Znwm"],
    deps = [
        "//tools/driver:inputs",
        "//tools/driver:instance",
    ],
)

fgc_test(
    name = "engines_test",
    data = glob(["programs/*"]),
    deps = [
        "//backends/host:generator",
        "//compiler/ir:parser",
        "//compiler/ir:printer",
        "//compiler/ir:verifier",
        "//compiler/lower",
        "//compiler/schedule:products",
        "//tools/driver:inputs",
        "//tools/driver:pipeline",
    ],
)

fgc_test(
    name = "work_order_test",
    data = glob([
        "files/run/*",
        "fixtures/**",
        "programs/*",
    ]),
    deps = [
        "//analysis/specializer",
        "//analysis/specializer:printer",
        "//compiler/ir:printer",
        "//compiler/lower",
        "//tools/driver:pipeline",
    ],
)

[
    # buildifier: disable=native-sh-test
    sh_test(
        name = file.removesuffix(".py"),
        size = "medium",
        srcs = ["pytest.sh"],
        args = [
            "$(rootpath @env//:python)",
            "$(rootpath //tools/fgc)",
            "$(rootpath {})".format(file),
        ],
        data = [
            file,
            "conftest.py",
            "harness.py",
            "random_programs.py",
            "//:manual",
            "//tools/fgc",
            "@env//:python",
        ] + glob([
            "files/**",
            "fixtures/**",
        ]),
    )
    for file in glob(["*_test.py"])
]
