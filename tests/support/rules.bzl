"""The rule for a test written in Python."""

def fgc_pytest(name, data = []):
    """Runs NAME.py with pytest, against the fgc of this build.

    Args:
      name: The stem of the test's file.
      data: What it reads, besides fgc and the modules of tests/support.
    """
    file = name + ".py"

    # buildifier: disable=native-sh-test
    native.sh_test(
        name = name,
        size = "medium",
        timeout = "long",
        srcs = ["//tests/support:pytest.sh"],
        args = [
            "$(rootpath @env//:python)",
            "$(rootpath //tools/fgc)",
            "$(rootpath {})".format(file),
        ],
        data = data + [
            file,
            "//tests:conftest.py",
            "//tests/support:python",
            "//tools/fgc",
            "@env//:python",
        ],
    )
