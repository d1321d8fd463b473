#include "compiler/quantization/observe.h"

#include "compiler/math/arrays.h"
#include "compiler/passes/wrapper.h"
#include "compiler/quantization/layers.h"

namespace fgc::quantization {
namespace {

class Observer : public Wrapper {
 public:
  using Wrapper::Wrapper;

  Module Make() {
    Values results = Call(CopyInputs());
    for (const Layer& layer : FindLayers(source())) {
      if (!layer.is_outermost) continue;
      const Value x = Cast(Lookup(layer.features), DType::kF32);
      const Ints axes = OtherAxes(x.rank(), {layer.channel_axis});
      results.insert(results.end(), {Reduce(OpKind::kMin, x, axes), Reduce(OpKind::kMax, x, axes), Mean(x, axes)});
    }
    return Finish(results);
  }
};

}  // namespace

Module ObserveRanges(const Module& module) { return Observer(module).Make(); }

}  // namespace fgc::quantization
