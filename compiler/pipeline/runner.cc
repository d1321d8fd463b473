#include "compiler/pipeline/runner.h"

#include <algorithm>

#include "absl/log/check.h"
#include "absl/strings/str_format.h"
#include "compiler/base/log.h"
#include "compiler/ir/verifier.h"

namespace fgc {

StageTimer::~StageTimer() {
  if (!IsVerbose()) return;
  const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start_;
  LogDetail(absl::StrFormat("%s %s: %.2f ms", kind_, name_, taken.count()));
}

void MustVerify(const Module& module, std::string_view after) {
  const Checked<> verified = Verify(module);
  CHECK(verified.ok()) << "the IR is invalid after " << after << ": " << verified.failure().message;
}

void PassRunner::Inspect(const PassInfo& pass, const Module& module) const {
  // Printing comes first, so that the IR which fails to verify can be seen.
  if (std::ranges::any_of(print_after, [&](std::string_view name) { return name == pass.name || name == "all"; })) {
    print(pass.name, module);
  }
  if (verify_each) MustVerify(module, pass.name);
}

}  // namespace fgc
