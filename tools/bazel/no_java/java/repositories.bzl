"""Stands in for Bazel's Java rules, which would download their dependencies."""

def rules_java_dependencies():
    pass

# buildifier: disable=unnamed-macro
def rules_java_toolchains():
    pass
