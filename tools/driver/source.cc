#include "tools/driver/source.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "backends/native/cache_key.h"
#include "compiler/base/hash.h"
#include "compiler/base/limits.h"
#include "compiler/frontend/load.h"
#include "compiler/ir/parser.h"
#include "compiler/pipeline/pipeline.h"
#include "tools/driver/inputs.h"
#include "tools/driver/weights.h"

namespace fgc {
namespace {

Checked<> Retype(Module& module, const std::string& assignment) {
  const size_t equals = assignment.rfind('=');
  const auto error = [&](std::string_view problem, std::string help) -> Diagnostic {
    return Diagnostic{Code::kWrongUsage, absl::StrCat("--input ", assignment, " ", problem)}.Help(std::move(help));
  };
  Checked<Type> type = ParseType(assignment.substr(equals + 1));
  if (equals == std::string::npos || !type.ok()) {
    return error("is not a name and a type", "write it as 'x=f32[8,3,224,224]', with ? for a dynamic extent");
  }
  const std::vector<Input> inputs = InputsOf(module);
  const std::optional<size_t> position = FindInput(inputs, assignment.substr(0, equals));
  if (!position) return error("names no input of the model", DescribeInputs(inputs));
  module.values[module.body(Module::kEntry).parameters[*position]].type = *type;
  return {};
}

Checked<Module> ReadFiles(const std::string& path, const SourceOptions& options, Opener& opener, Diagnostics& notes) {
  Module module = FGC_TRY(LoadModule(path, opener));
  if (module.dialect == Dialect::kCore) return module;
  for (const std::string& assignment : options.input_types) FGC_TRY(Retype(module, assignment));
  std::vector<File> files;
  for (const std::string& weights : options.weights) files.push_back(FGC_TRY(opener.Open(weights)));
  if (!files.empty()) {
    std::ranges::move(FGC_TRY(ReplaceWeights(module, files, options.allow_missing, opener, options.in_pieces)),
                      std::back_inserter(notes));
  }
  return module;
}

// Tries ranks for the inputs that have none, until the model is sound. If it never is, the first try's errors are
// reported.
std::optional<Analysis> AnalyseAtSomeRanks(const Module& module, Diagnostics& diagnostics) {
  const std::vector<ValueId> inputs = UnrankedInputs(module);
  std::optional<Diagnostics> reported;
  for (const Ints& ranks : RanksToTry(inputs.size())) {
    Module ranked = module;
    Diagnostics notes;
    for (size_t i = 0; i < inputs.size(); ++i) {
      ValueInfo& input = ranked.values[inputs[i]];
      input.type = {input.type.dtype, Shape(ranks[i])};
      notes.push_back(
          Diagnostic{Code::kInputConstraint,
                     absl::StrCat("input `", input.name, "` may have any rank, and is checked as ", input.type.Text())}
              .InFile(module.path)
              .Help("give another type with --input"));
    }
    Diagnostics found;
    std::optional<Analysis> analysis = Analyse(std::move(ranked), true, found);
    std::ranges::move(notes, std::back_inserter(found));
    if (analysis || !reported) reported = std::move(found);
    if (!analysis) continue;
    std::ranges::move(*reported, std::back_inserter(diagnostics));
    return analysis;
  }
  std::ranges::move(*reported, std::back_inserter(diagnostics));
  return std::nullopt;
}

}  // namespace

std::string CacheKeyOf(const SourceOptions& options) {
  // This stops compiling when a field is added. The files count by their contents and not their paths, so that a copy
  // of a model is found too.
  const auto& [input_types, weights, allow_missing, key_file, opener, in_pieces] = options;
  return ContentHash({native::CacheKey(input_types), native::CacheKey(allow_missing)});
}

void CollectErrors(const Diagnostics& found, Diagnostics& diagnostics) {
  std::ranges::copy_if(found, std::back_inserter(diagnostics), &Diagnostic::is_error);
}

void PutErrorsFirst(Diagnostics& diagnostics) { std::ranges::stable_partition(diagnostics, &Diagnostic::is_error); }

Checked<std::shared_ptr<Opener>> OpenerFor(const SourceOptions& options) {
  if (options.opener != nullptr) return options.opener;
  return std::make_shared<Opener>(FGC_TRY(Opener::Create(options.key_file)));
}

// A file that changes as it is read may look damaged, or may look whole. Either way, the change is what is reported.
Checked<Module> ReadModule(const std::string& path, const SourceOptions& options, Opener& opener, Diagnostics& notes) {
  const StageTimer timer("read");
  Checked<Module> module = ReadFiles(path, options, opener, notes);
  FGC_TRY(RequireWatchedUnchanged());
  return module;
}

std::optional<Module> ReadModule(const std::string& path, const SourceOptions& options, Diagnostics& diagnostics) {
  const std::shared_ptr<Opener> opener = Collect(OpenerFor(options), diagnostics).value_or(nullptr);
  return opener ? Collect(ReadModule(path, options, *opener, diagnostics), diagnostics) : std::nullopt;
}

std::optional<Module> ReadModule(const std::string& path, const SourceOptions& options, Diagnostics& diagnostics,
                                 std::string& contents) {
  const std::shared_ptr<Opener> opener = Collect(OpenerFor(options), diagnostics).value_or(nullptr);
  std::optional<Module> module =
      opener ? Collect(ReadModule(path, options, *opener, diagnostics), diagnostics) : std::nullopt;
  for (const File& file : module ? opener->opened() : std::vector<File>{}) {
    contents = ContentHash({contents, file->bytes()});
  }
  return module;
}

std::vector<ValueId> UnrankedInputs(const Module& module) {
  std::vector<ValueId> inputs = module.body(Module::kEntry).parameters;
  std::erase_if(inputs, [&](ValueId input) { return module.type(input).kind != Type::Kind::kUnranked; });
  return inputs;
}

std::vector<Ints> RanksToTry(size_t inputs) {
  const Ints likely{2, 1, 3, 4, 0, 5};
  std::vector<Ints> choices;
  for (const int64_t rank : likely) choices.emplace_back(inputs, rank);
  // Counts through every mixture, like an odometer whose first wheel turns fastest.
  Ints wheels(inputs);
  while (inputs > 1 && choices.size() < limits::kRankCombinations) {
    size_t turning = 0;
    while (turning < inputs && ++wheels[turning] == std::ssize(likely)) wheels[turning++] = 0;
    if (turning == inputs) break;
    if (std::ranges::count(wheels, wheels[0]) < std::ssize(wheels)) choices.push_back(Pick(likely, wheels));
  }
  return choices;
}

std::optional<Analysis> Analyse(Module module, bool retyped, Diagnostics& diagnostics) {
  if (module.dialect == Dialect::kCore) {
    // The verifier takes run-time extents on trust, so edited core text could make a kernel read out of bounds.
    diagnostics.push_back(Diagnostic{Code::kWrongUsage, "this is core IR, which only `fgc show` and `fgc opt` take"}
                              .InFile(module.path)
                              .Help("use the model or the graph IR that it was made from"));
    return std::nullopt;
  }
  if (!UnrankedInputs(module).empty()) return AnalyseAtSomeRanks(module, diagnostics);
  auto owned = std::make_unique<Module>(std::move(module));
  Specialized specialized = InferTypes(*owned, {.cross_check = !retyped});
  std::ranges::copy(specialized.diagnostics, std::back_inserter(diagnostics));
  if (HasError(specialized.diagnostics)) return std::nullopt;
  return Analysis{std::move(owned), std::move(specialized.graph)};
}

std::optional<Analysis> AnalyseFile(const std::string& path, const SourceOptions& options, Diagnostics& diagnostics) {
  std::optional<Module> graph = ReadModule(path, options, diagnostics);
  Diagnostics found;
  std::optional<Analysis> analysis = graph ? Analyse(*std::move(graph), true, found) : std::nullopt;
  CollectErrors(found, diagnostics);
  return analysis;
}

}  // namespace fgc
