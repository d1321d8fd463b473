#include "compiler/ir/run_time_errors.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "compiler/ir/core_ops.h"

namespace fgc {

Diagnostic FailedCheck(const Module& module, const Op& check) {
  const CheckOp attrs(check);
  return Diagnostic{attrs.code, attrs.message, module.origin(check)}.Help(
      "this depends on the inputs of the call, so check their shapes and values");
}

Diagnostic NoPeers(Origin where) {
  return Diagnostic{Code::kRankFailed, "this is one rank of a job, and its peers are not running", std::move(where)}
      .Help("give `fgc run` the folder that holds the export of every rank, with --devices");
}

Diagnostic CallTooDeep(Origin where) {
  return Diagnostic{Code::kCallTooDeep, "the recursion went more than $0 calls deep", std::move(where)}.Help(
      "check that these inputs reach its base case");
}

Diagnostic TooManyIterations(Origin where) {
  return Diagnostic{Code::kTooManyIterations, "a loop or a tail recursion had not ended after $0 iterations",
                    std::move(where)}
      .Help("check that these inputs let it stop, or raise --max-trips");
}

Diagnostic OutOfMemory(Origin where) {
  return Diagnostic{Code::kOutOfMemory, "there is no room for $0 more bytes", std::move(where)}.Help(
      "use smaller inputs, or look for a tensor that grows in a loop");
}

Diagnostic WithDetails(Diagnostic error, std::span<const int64_t> details) {
  std::vector<std::pair<std::string, std::string>> replacements{{"$$", "$"}};
  for (size_t i = 0; i < details.size(); ++i) replacements.emplace_back(absl::StrCat("$", i), absl::StrCat(details[i]));
  absl::StrReplaceAll(replacements, &error.message);
  return error;
}

}  // namespace fgc
