"""Runs eager MindSpore code on fgc, by recording its operators and running them later as one graph.

The Python runs on every call, so whatever it reads or changes is read or changed as it would be without fgc.
docs/architecture.md describes the parts.
"""
