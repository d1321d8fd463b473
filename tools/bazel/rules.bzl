"""The shapes that fgc's targets take."""

load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")

def fgc_library(name, **kwargs):
    """A library made of NAME.h and, when there is one, NAME.cc."""
    cc_library(
        name = name,
        srcs = native.glob([name + ".cc"], allow_empty = True) + kwargs.pop("srcs", []),
        hdrs = [name + ".h"] + kwargs.pop("hdrs", []),
        linkstatic = True,
        **kwargs
    )

def fgc_test(name, deps, **kwargs):
    """A Catch2 test made of NAME.cc."""
    cc_test(
        name = name,
        size = "medium",
        srcs = [name + ".cc"] + kwargs.pop("srcs", []),
        # Catch2's macros are slow to optimise, and tests spend their time in the libraries.
        copts = ["-O0"] + kwargs.pop("copts", []),
        deps = deps + ["@env//:catch2"],
        **kwargs
    )

def embedded_text(name, src):
    """Makes the file NAME.inc, which holds the text of src as one C++ string literal."""
    native.genrule(
        name = name,
        srcs = [src],
        outs = [name + ".inc"],
        cmd = """(printf 'R"embedded('; cat $<; printf ')embedded"') > $@""",
    )
