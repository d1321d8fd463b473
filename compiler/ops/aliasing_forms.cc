#include "compiler/ops/aliasing_forms.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/ops/lowering_call.h"

namespace fgc {

Operator InPlace(Operator pure) {
  const auto infer = [rule = std::move(pure.infer)](Call& call) -> Checked<Abstract> {
    const Abstract x = FGC_TRY(call.Tensor("x"));
    const Abstract next = FGC_TRY(rule(call));
    if (next.rank() > x.rank() && Product(next.shape()) != 1) {
      return call
          .Error(Code::kBroadcastMismatch, absl::StrCat("cannot write ", call.Text(next), " into ", call.Text(x)))
          .Help("an update in place cannot change the shape; write `x = x + y` for `x += y`");
    }
    for (int back = 1; back <= std::min(x.rank(), next.rank()); ++back) {
      FGC_TRY(call.RequireEqual(next.dim(-back), x.dim(-back),
                                absl::StrCat("axis ", x.rank() - back, " of what it writes")));
    }
    return Abstract::Tensor(x.dtype(), x.shape());
  };
  const auto lower = [rule = std::move(pure.lower)](LoweringCall& call) {
    return call.Write("x", Complex::Of(rule(call))).Slots();
  };
  Operator writer{pure.name, pure.signature.WithFirstByReference().text().c_str(), infer, lower,
                  Operator::Role::kUpdates};
  writer.draws = pure.draws;
  writer.takes_complex = pure.takes_complex;
  return writer;
}

Operator AsView(Operator pure) {
  pure.signature = pure.signature.WithFirstByReference();
  pure.role = Operator::Role::kViews;
  return pure;
}

}  // namespace fgc
