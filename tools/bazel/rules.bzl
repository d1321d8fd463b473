"""The shapes that fgc's targets take."""

load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")

def cc_module(name, cxxopts = [], unity = False, **kwargs):
    """A library made of NAME.h and, when there is one, NAME.cc.

    Args:
      name: The stem of its files.
      cxxopts: Flags on top of .bazelrc's, such as -O2. With any, it cannot use the precompiled headers.
      unity: Compile its sources as one, since most of their time would go on the same headers. Their private names
        must then differ.
      **kwargs: For cc_library.
    """
    srcs = native.glob([name + ".cc"], allow_empty = True) + kwargs.pop("srcs", [])
    if unity:
        native.genrule(
            name = name + "_unity",
            outs = [name + "_unity.cc"],
            cmd = """printf '#include "{}/%s"\\n' {} > $@""".format(native.package_name(), " ".join(srcs)),
        )
    cc_library(
        name = name,
        srcs = [name + "_unity.cc"] if unity else srcs,
        textual_hdrs = kwargs.pop("textual_hdrs", []) + (srcs if unity else []),
        hdrs = [name + ".h"] + kwargs.pop("hdrs", []),
        cxxopts = cxxopts or ["-include", "$(BINDIR)/tools/bazel/common_headers.h"],
        deps = kwargs.pop("deps", []) + ["//tools/bazel:common_headers"],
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
        copts = ["-O0", "-fexceptions"] + kwargs.pop("copts", []),
        deps = deps + ["@env//:catch2"],
        **kwargs
    )

def embedded_text(name, srcs):
    """Makes the file NAME.inc, which holds the texts of srcs, end to end, as one C++ string literal."""
    native.genrule(
        name = name,
        srcs = srcs,
        outs = [name + ".inc"],
        cmd = """(printf 'R"embedded('; cat $(SRCS); printf ')embedded"') > $@""",
    )

def embedded_table(name, srcs):
    """Makes the file NAME.inc, which holds {"STEM", "text"}, for each of srcs."""
    native.genrule(
        name = name,
        srcs = srcs,
        outs = [name + ".inc"],
        cmd = """for file in $(SRCS); do
            stem=$$(basename $$file); printf '{"%s", R"embedded(' $${stem%.*}; cat $$file; echo ')embedded"},'
        done > $@""",
    )
