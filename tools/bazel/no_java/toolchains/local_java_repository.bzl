"""Stands in for Bazel's search for a JDK."""

def local_java_repository(**_):
    pass
