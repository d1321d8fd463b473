"""Stands in for Bazel's description of a JDK."""

JDK_BUILD_TEMPLATE = ""
