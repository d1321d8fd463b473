#include "tools/driver/package_check.h"

#include "absl/strings/str_cat.h"
#include "backends/package/integrity.h"

namespace fgc {

void CheckPackage(const std::string& folder, CheckReport& report) {
  const std::optional<package::Manifest> manifest = Collect(package::ReadManifest(folder), report.diagnostics);
  if (!manifest) return;
  const Diagnostics damage = package::FindDamage(folder, *manifest);
  report.diagnostics.insert(report.diagnostics.begin(), damage.begin(), damage.end());
  if (manifest->checksums.empty()) {
    report.diagnostics.push_back(
        Diagnostic{Code::kPartialEvidence, "this package has no checksums, so its contents cannot be verified"}
            .InFile(folder)
            .Help("compile the model again with this release"));
  } else if (damage.empty()) {
    report.verdicts.push_back(absl::StrCat(folder, ": no errors; the package matches its checksums"));
  }
}

}  // namespace fgc
