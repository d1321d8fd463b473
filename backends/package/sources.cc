#include "backends/package/sources.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "backends/native/program.h"
#include "backends/package/c_text.h"
#include "backends/package/typed_function.h"

namespace fgc::package {
namespace {

constexpr std::string_view kApi =
#include "backends/package/support/fgc_api_h_text.inc"
    ;
constexpr std::string_view kModelHeader =
#include "backends/package/support/model_h_text.inc"
    ;
constexpr std::string_view kDescriptionHeader =
#include "backends/package/support/description_h_text.inc"
    ;
constexpr std::string_view kChecksumHeader =
#include "backends/package/support/checksum_h_text.inc"
    ;
constexpr std::string_view kProcessorHeader =
#include "compiler/schedule/processor_text.inc"
    ;
constexpr std::string_view kModelSource =
#include "backends/package/support/model_c_text.inc"
    ;
constexpr std::string_view kRuntimeHeader =
#include "backends/runtime/fgc_runtime_text.inc"
    ;
constexpr std::string_view kRuntimeSources =
#include "backends/runtime/sources_text.inc"
    ;

// The files end to end, under the package's name.
std::string Amalgamate(const std::string& name, std::initializer_list<std::string_view> files) {
  return absl::StrReplaceAll(native::JoinSources(files), {{"fgc_model_", name + "_"}});
}

std::string RenameRuntime(const std::string& name) {
  return native::Renames(name + "_", native::FunctionsIn(absl::StrCat(kRuntimeHeader, kRuntimeSources)));
}

template <typename Items, typename Write>
std::string List(std::string_view type, const Items& items, Write write, std::string_view separator = ",\n    ") {
  std::vector<std::string> texts;
  for (const auto& item : items) texts.push_back(write(item));
  return ArrayLiteral(type, texts, separator);
}

template <typename Numbers>
std::string NumberList(const Numbers& numbers) {
  return List("int64_t", numbers, [](int64_t number) { return absl::StrCat(number); }, ", ");
}

std::string Port(const std::string& name, const Type& type) {
  Ints extents;
  for (const Dim dim : type.shape) extents.push_back(dim.size);
  return absl::Substitute("{$0, $1, $2, $3}", StringLiteral(name), DTypeConstant(type.dtype),
                          type.kind == Type::Kind::kUnranked ? -1 : type.rank(), NumberList(extents));
}

std::string Ports(const std::vector<Input>& inputs) {
  return List("FgcPort", inputs, [](const Input& input) { return Port(input.name, input.type); });
}

std::string SignatureText(const Contents& contents, size_t which) {
  const Signature& signature = contents.signatures[which];
  const auto error = [](const Diagnostic& reason) {
    return absl::Substitute("{\"$0\", $1}", Describe(reason.code).id, StringLiteral(reason.message));
  };
  const auto code = [&](int64_t target) {
    return absl::Substitute("{&$0fgc_program, $1}", contents.ProgramPrefix(which, target),
                            List("FgcErrorText", signature.programs[target].info.errors, error));
  };
  return absl::Substitute(
      "{$0,\n    $1,\n    $2, $3, $4,\n    $5}", Ports(signature.inputs),
      List("FgcPort", signature.programs[0].info.results, [](const Type& type) { return Port("", type); }),
      NumberList(signature.ranks_of_results), signature.weight_offsets.size(), NumberList(signature.weight_offsets),
      List("FgcCode", Axes(std::ssize(contents.targets)), code));
}

// The C definitions of the package's FgcDescription and FgcApi. Their initialisers follow support/description.h and
// support/fgc_api.h, field by field.
std::string DescriptionText(const Contents& contents) {
  std::string text;
  int64_t words = 0;
  for (size_t s = 0; s < contents.signatures.size(); ++s) {
    for (size_t t = 0; t < contents.targets.size(); ++t) {
      absl::StrAppend(&text, "extern const FgcProgram ", contents.ProgramPrefix(s, t), "fgc_program;\n");
    }
    std::vector<Type> types;
    for (const Input& input : contents.signatures[s].inputs) types.push_back(input.type);
    words = std::max(words, native::WordCount(types) + 2 * std::ssize(contents.state));
  }
  const int64_t generator =
      std::ranges::find(contents.state, kGeneratorName, &NamedTensor::name) - contents.state.begin();
  absl::SubstituteAndAppend(
      &text, "\nconst FgcDescription $0_description = {\n    $1, $2,\n    $3, $4,\n    $5, $6,\n    $7, $8, $9};\n",
      contents.name, StringLiteral(contents.weights_header),
      absl::StrCat(contents.weights_bytes, ", 0x", contents.weights_checksum), contents.targets.size(),
      List(
          "const char*", contents.targets, [](const Target& target) { return StringLiteral(target.name); }, ", "),
      contents.signatures.size(),
      List("FgcSignature", Axes(std::ssize(contents.signatures)),
           [&](int64_t which) { return SignatureText(contents, which); }),
      NumberList(contents.state_offsets), generator < std::ssize(contents.state) ? generator : -1, words);
  absl::SubstituteAndAppend(
      &text,
      "\nstatic const FgcApi kApi = {\n    FGC_API_VERSION, $1, $2, $3,\n    $4,\n    $5,\n"
      "    $0_open, $0_open_memory, $0_close, $0_cpu, $0_create, $0_destroy, $0_call, $0_state, $0_reset};\n"
      "\nconst FgcApi* $0_api(void) { return &kApi; }\n",
      contents.name, contents.inputs.size(), contents.results().size(), contents.state.size(), Ports(contents.inputs),
      List("FgcPort", contents.state, [](const NamedTensor& item) { return Port(item.name, Type::Of(item.tensor)); }));
  return text;
}

}  // namespace

Sources WriteSources(const Contents& contents) {
  const std::string& name = contents.name;
  const TypedFunction typed = WriteTypedFunction(contents);
  const std::string plain_header = Amalgamate(name, {kApi, kModelHeader});
  const std::string internals = Amalgamate(name, {kRuntimeHeader, kDescriptionHeader});
  Sources sources{"/* Generated by fgc. */\n" +
                      absl::StrReplaceAll(plain_header, {{"/* The typed function goes here. */", typed.declaration}}),
                  typed.example};
  // This one is the same for every model of a name, so the cache has it.
  sources.units.push_back(
      {.text =
           absl::StrCat("/* Generated by fgc. */\n#define _GNU_SOURCE\n", RenameRuntime(name), plain_header, internals,
                        Amalgamate(name, {kRuntimeSources, kChecksumHeader, kProcessorHeader, kModelSource})),
       .name = name + "_runtime"});
  sources.units.push_back({.text = absl::StrCat(sources.header, "#include <string.h>\n", internals,
                                                DescriptionText(contents), typed.definition),
                           .name = name});
  for (size_t s = 0; s < contents.signatures.size(); ++s) {
    for (size_t t = 0; t < contents.targets.size(); ++t) {
      for (int number = 0; const native::Unit& unit : contents.signatures[s].programs[t].units) {
        sources.units.push_back({unit.text, unit.optimised, absl::StrCat(contents.ProgramPrefix(s, t), number++),
                                 contents.targets[t].compiler_flags, unit.is_cuda});
      }
    }
  }
  for (native::Unit& unit : sources.units) unit.flags.emplace_back("-fvisibility=hidden");
  return sources;
}

}  // namespace fgc::package
