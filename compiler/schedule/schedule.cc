#include "compiler/schedule/schedule.h"

#include "compiler/passes/simplify.h"
#include "compiler/schedule/halves.h"
#include "compiler/schedule/lookups.h"
#include "compiler/schedule/products.h"
#include "compiler/schedule/row_sums.h"
#include "compiler/schedule/summaries.h"

namespace fgc {

Split Schedule(const Module& core, const Target& target) {
  const Module looked_up = CompactRowSums(ProjectTables(WidenHalves(core)));
  const Module reordered = SplitSummaries(HoistSummaries(looked_up), target);
  return SplitFrozen(Simplify(ArrangeProducts(reordered, target)));
}

}  // namespace fgc
