// Pooling by a factor that is not a whole number (Graham, 2014), where chance decides where the windows start.
#include "compiler/math/mathematics.h"
#include "compiler/primitives/draws.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

using enum OpKind;

// Where each window starts in each plane, as [planes, windows]. `phases` has a number between 0 and 1 for each plane.
Value WindowStarts(Value phases, Value extent, int64_t taps, int64_t count) {
  Builder& b = phases.builder();
  const Shape shape{phases.dim(0), count};
  const Value last = extent - b.Index(taps);
  const Value step = Cast(last, phases.dtype()) / static_cast<double>(std::max<int64_t>(count - 1, 1));
  const Value number = Positions(b, shape, 1);
  const Value phase = Along(phases, shape, 0);
  const Value starts =
      Cast((Cast(number, phases.dtype()) + phase) * step, DType::kI64) - Cast(phase * step, DType::kI64);
  return Where(Equal(number, b.Index(count - 1)), last, starts);
}

Checked<Ints> ReadForEachAxis(const Call& call, std::string_view name, int rank) {
  Ints all = FGC_TRY(call.Integers(name));
  if (all.size() == 1) all.resize(rank, all[0]);
  FGC_TRY(call.Expect(std::ssize(all) == rank && CheckedProduct(all) > 0, name,
                      "one positive integer, or one for each axis"));
  return all;
}

// Windows of one size, placed by the samples that the graph drew for each plane. Gives the maxima and their positions.
DecompositionRule WithFixedWindows(int rank) {
  return [=](LoweringCall& call) -> Decomposed {
    Builder& b = call.builder();
    if (call.Has("format") && !FGC_TRY(call.String("format")).starts_with("NC")) {
      return call.Unsupported("channels last");
    }
    const Ints taps = FGC_TRY(ReadForEachAxis(call, "ksize", rank));
    const Ints counts = FGC_TRY(ReadForEachAxis(call, "output_shape", rank));
    const Value x = call.value("x");
    const int first = x.rank() - rank;
    const Value planes = MergeAxes(MergeAxes(x, first, x.rank()), 0, first);
    const Value samples = call.CheckedReshape(call.value("samples"), {planes.dim(0), rank});
    const Shape shape = Joined(Joined({planes.dim(0)}, ToShape(counts)), ToShape(taps));
    Value flat = b.Full(DType::kI64, shape, 0);
    for (int axis = 0; axis < rank; ++axis) {
      const Values needed{b.Index(counts[axis] + taps[axis] - 1), Length(x, first + axis)};
      call.Require(LessEqual(needed[0], needed[1]), Code::kExtentMismatch,
                   "needs an extent of at least $0, but finds $1", needed);
      const int which = rank == 2 ? 1 - axis : axis;  // Of a plane, the sample for the width comes first.
      const Value starts = WindowStarts(Row(samples, 1, b.Index(which)), needed[1], taps[axis], counts[axis]);
      flat = flat * needed[1] + b.Broadcast(starts, shape, {0, 1 + axis}) + Positions(b, shape, 1 + rank + axis);
    }
    const Value windows = b.Gather(Flatten(planes), flat + Positions(b, shape, 0) * Length(planes, 1), 0);
    const Ints tap_axes = AxisRange(1 + rank, 1 + 2 * rank);
    return Values{Regroup(Reduce(kMax, windows, tap_axes), 0, 1, Dims(x, 0, first)),
                  Regroup(LabelOfExtreme(kMax, windows, flat, tap_axes), 0, 1, Dims(x, 0, first))};
  };
}

// Cuts an extent into `count` pieces whose lengths differ by at most 1, and gives where they start and the last ends.
// The long ones are spread evenly from a random phase, or else shuffled.
Value Cuts(const Draw& draw, Value extent, Value count, bool is_even) {
  Builder& b = extent.builder();
  const Dim cuts = ToDim(count + 1);
  if (is_even) return (b.Iota(DType::kI64, cuts) * extent + draw.Integers({}, b.Index(0), count)) / count;
  const Value lengths = extent / count + Cast(Less(draw.Permutation(ToDim(count)), extent % count), DType::kI64);
  return PadAxis(b.Scan(kAdd, lengths), 0, b.Index(1), cuts);
}

// Windows that tile an image whose channels are last. Gives the result, and the cuts of the rows and of the columns.
DecompositionRule Tiling(OpKind combiner) {
  return [=](LoweringCall& call) -> Decomposed {
    Builder& b = call.builder();
    const std::vector<double> ratios = FGC_TRY(call.Reals("pooling_ratio"));
    FGC_TRY(call.Expect(ratios.size() == 4 && ratios[1] >= 1 && ratios[2] >= 1, "pooling_ratio",
                        "four numbers of at least 1"));
    const int overlap = FGC_TRY(call.Flag("overlapping")) ? 1 : 0;
    const Draw draw(call);
    const DType dtype = call["x"].dtype();
    Value y = call.value("x", combiner == kAdd && dtype != DType::kF32 ? DType::kF64 : dtype);
    Values results(3);
    for (const int axis : {1, 2}) {
      const Value extent = Length(y, axis);
      const Value count = Cast(Cast(extent, DType::kF64) / ratios[axis], DType::kI64);
      call.Require(Less(0, count), Code::kExtentMismatch, "is left with nothing of an extent of $0", {extent});
      results[axis] = Cuts(draw.Round(b.Index(axis)), extent, count, FGC_TRY(call.Flag("pseudo_random")));
      const Shape shape{ToDim(count), ToDim(CeilDivide(extent, Max(count, 1)) + overlap)};
      const Value starts = Along(Head(results[axis], 0, shape[0]), shape, 0);
      const Value ends = Min(Along(b.SliceAxis(results[axis], 0, b.Index(1), shape[0]), shape, 0) + overlap, extent);
      const Value sources = starts + Positions(b, shape, 1);
      y = b.Gather(y, Min(sources, ends - 1), axis);
      const auto each = [&](Value v) { return b.Broadcast(v, y.shape(), {axis, axis + 1}); };
      if (combiner == kAdd) y = Where(each(Less(sources, ends)), y, 0) / each(Cast(ends - starts, y.dtype()));
      y = Reduce(combiner, y, {axis + 1});
    }
    results[0] = Cast(y, dtype);
    return results;
  };
}

}  // namespace

Operators FractionalPoolingOperators() {
  constexpr const char* kTiling = "x: numeric[4], pooling_ratio, pseudo_random=false, overlapping=false";
  return {
      Decomposition("FractionalMaxPoolWithFixedKsize",
                    "x: numeric[4], samples: float, ksize, output_shape, format=none", WithFixedWindows(2)),
      Decomposition("FractionalMaxPool3DWithFixedKsize",
                    "x: numeric[4..5], samples: float, ksize, output_shape, format=none", WithFixedWindows(3)),
      Drawing("FractionalMaxPool", kTiling, Tiling(kMax)),
      Drawing("FractionalAvgPool", kTiling, Tiling(kAdd)),
  };
}

}  // namespace fgc
