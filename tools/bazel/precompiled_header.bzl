"""Parses the libraries' headers once, and not once for each source file."""

load("@bazel_tools//tools/build_defs/cc:action_names.bzl", "CPP_COMPILE_ACTION_NAME")
load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")

# This Bazel has cc_common and CcInfo built in, and there is no rules_cc to load them from.
# buildifier: disable=native-cc-common
# buildifier: disable=native-cc-info
def _precompiled_header(context):
    toolchain = find_cpp_toolchain(context)
    features = cc_common.configure_features(ctx = context, cc_toolchain = toolchain)
    libraries = context.attr.library[CcInfo]
    included = libraries.compilation_context

    # `-include NAME.h` makes the compiler look for NAME.h.gch, which it accepts only if the flags were the same.
    header = context.actions.declare_file(context.label.name + ".h")
    compiled = context.actions.declare_file(header.basename + ".gch")
    context.actions.write(header, "".join(["#include {}\n".format(name) for name in context.attr.headers]))
    flags = cc_common.get_memory_inefficient_command_line(
        feature_configuration = features,
        action_name = CPP_COMPILE_ACTION_NAME,
        variables = cc_common.create_compile_variables(
            feature_configuration = features,
            cc_toolchain = toolchain,
            user_compile_flags = context.fragments.cpp.copts + context.fragments.cpp.cxxopts,
            system_include_directories = included.system_includes,
            preprocessor_defines = included.defines,
            use_pic = True,
        ),
    )
    context.actions.run(
        executable = cc_common.get_tool_for_action(feature_configuration = features, action_name = CPP_COMPILE_ACTION_NAME),
        arguments = flags + ["-x", "c++-header", header.path, "-o", compiled.path],
        inputs = depset([header], transitive = [included.headers, toolchain.all_files]),
        outputs = [compiled],
        progress_message = "Precompiling the libraries' headers",
        use_default_shell_env = True,
    )
    own = CcInfo(compilation_context = cc_common.create_compilation_context(headers = depset([header, compiled])))
    return [cc_common.merge_cc_infos(cc_infos = [own, libraries])]

# buildifier: disable=native-cc-info
precompiled_header = rule(
    implementation = _precompiled_header,
    attrs = {
        "headers": attr.string_list(doc = "As they follow #include."),
        "library": attr.label(providers = [CcInfo], doc = "What has those that are not standard."),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)
