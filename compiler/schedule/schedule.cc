#include "compiler/schedule/schedule.h"

#include "compiler/passes/simplify.h"
#include "compiler/schedule/contraction_lowering.h"
#include "compiler/schedule/embedding_folding.h"
#include "compiler/schedule/reduction_hoisting.h"
#include "compiler/schedule/sparse_gradients.h"
#include "compiler/schedule/split_k.h"
#include "compiler/schedule/widen_halves.h"

namespace fgc {

FoldedModule Schedule(const Module& core, const Target& target) {
  const Module looked_up = CompactSparseGradients(FoldEmbeddings(WidenHalves(core)));
  const Module reordered = SplitK(HoistReductions(looked_up), target);
  return FoldWeights(Simplify(LowerContractions(reordered, target)));
}

}  // namespace fgc
