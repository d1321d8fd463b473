// The one way in which a pass is run. It times and logs the pass, and can print and verify what the pass gives.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/base/diagnostic.h"
#include "compiler/ir/module.h"
#include "compiler/pipeline/pass.h"

namespace fgc {

// Under `fgc -v`, logs the time from its construction to its destruction.
class StageTimer {
 public:
  // `kind` is `pass` for the passes that `fgc opt` can run, and `stage` for the other work of a compilation.
  explicit StageTimer(std::string_view name, std::string_view kind = "stage") : name_(name), kind_(kind) {}
  StageTimer(const StageTimer&) = delete;
  StageTimer& operator=(const StageTimer&) = delete;
  ~StageTimer();

 private:
  std::string_view name_;
  std::string_view kind_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// Ends fgc as a bug if the verifier rejects the module. `after` names the pass or the stage that made it.
void MustVerify(const Module& module, std::string_view after);

struct PassRunner {
  // Names of passes, or `all`. `print` is given what each of those passes makes.
  std::vector<std::string> print_after;
  std::function<void(std::string_view pass, const Module& module)> print;
  // Without this, the pipeline verifies only at the end of each stage.
  bool verify_each = false;

  // Gives what the pass's function gives.
  template <typename Function, typename... Arguments>
  auto operator()(const Pass<Function>& pass, Arguments&&... arguments) const {
    auto result = [&] {
      const StageTimer timer(pass.info.name, "pass");
      return pass.function(std::forward<Arguments>(arguments)...);
    }();
    InspectResult(pass.info, result);
    return result;
  }

 private:
  void Inspect(const PassInfo& pass, const Module& module) const;

  // A pass gives a module, a Checked one, a struct that holds one, or the two that FoldWeights makes.
  template <typename Result>
  void InspectResult(const PassInfo& pass, Result& result) const {
    if constexpr (requires { result.ok(); }) {
      if (result.ok()) InspectResult(pass, *result);
    } else if constexpr (requires { result.prepare; }) {
      Inspect(pass, result.prepare);
      Inspect(pass, result.main);
    } else if constexpr (requires { result.module; }) {
      Inspect(pass, result.module);
    } else {
      Inspect(pass, result);
    }
  }
};

}  // namespace fgc
