// The front of every command: from a model's files to its typed graph.
// A step that gives nothing has added at least one error to `diagnostics`.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/base/diagnostic.h"
#include "compiler/frontend/opener.h"
#include "compiler/ir/typed_graph.h"

namespace fgc {

struct WeightsInPieces;

// What goes into a module, beside the model's own file.
struct SourceOptions {
  std::vector<std::string> input_types;  // Each is NAME=TYPE.
  std::vector<std::string> weights;      // A later file wins.
  bool allow_missing = false;
  std::string key_file;
  // If there is one, every reading goes through it, and so sees the same files even if their paths have been reused.
  std::shared_ptr<Opener> opener;
  WeightsInPieces* in_pieces = nullptr;
};

// For a cache key: the options that decide the module, given the contents of the files that were opened.
std::string CacheKeyOf(const SourceOptions& options);

struct Analysis {
  std::unique_ptr<Module> module;
  TypedGraph graph;  // It points to the module.
};

// The value, or else nothing, with the failure added to `diagnostics`.
template <typename T>
std::optional<T> Collect(Checked<T> result, Diagnostics& diagnostics) {
  if (result.ok()) return *std::move(result);
  diagnostics.push_back(std::move(result).failure());
  return std::nullopt;
}

// Leaves out the warnings and the notes.
void CollectErrors(const Diagnostics& found, Diagnostics& diagnostics);
void PutErrorsFirst(Diagnostics& diagnostics);

// That of the options, or else a new one.
Checked<std::shared_ptr<Opener>> OpenerFor(const SourceOptions& options);
// The module as its file has it, but for the inputs' types and the weights that the user overrides.
std::optional<Module> ReadModule(const std::string& path, const SourceOptions& options, Diagnostics& diagnostics);
// Also gives a hash of every file that went into it.
std::optional<Module> ReadModule(const std::string& path, const SourceOptions& options, Diagnostics& diagnostics,
                                 std::string& contents);
// The same, through an opener of the caller's. It adds any notes on the weights to `notes`.
Checked<Module> ReadModule(const std::string& path, const SourceOptions& options, Opener& opener, Diagnostics& notes);
std::vector<ValueId> UnrankedInputs(const Module& module);
// Ranks for so many inputs, the likeliest first: all equal, and then mixed.
std::vector<Ints> RanksToTry(size_t inputs);
// `retyped` says that the types stored in the file no longer apply. Inputs of unknown rank get the first ranks that
// fit.
std::optional<Analysis> Analyse(Module module, bool retyped, Diagnostics& diagnostics);
// Reads and analyses, ignoring the stored types. Of what the analysis finds, it reports only the errors.
std::optional<Analysis> AnalyseFile(const std::string& path, const SourceOptions& options, Diagnostics& diagnostics);
}  // namespace fgc
