#include "compiler/ops/registry.h"

#include <algorithm>
#include <iterator>

namespace fgc {

const Operators& AllOperators() {
  static const Operators& all = *new Operators([] {
    Operators operators;
    for (const auto family : {ControlOperators, SequenceOperators, NumberOperators, ElementwiseOperators,
                              ReductionOperators, NormalizationOperators, LayoutOperators, IndexingOperators,
                              ProductOperators, WindowOperators, RecurrentOperators}) {
      std::ranges::move(family(), std::back_inserter(operators));
    }
    std::ranges::sort(operators, {}, &Operator::name);
    return operators;
  }());
  return all;
}

const Operator* FindOperator(std::string_view name) {
  const auto found = std::ranges::lower_bound(AllOperators(), name, {}, &Operator::name);
  return found != AllOperators().end() && found->name == name ? &*found : nullptr;
}

}  // namespace fgc
