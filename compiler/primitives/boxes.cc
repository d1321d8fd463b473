// Bounding boxes: their overlaps, their codes relative to anchors, and non-maximum suppression.
#include <cmath>

#include "compiler/math/loops.h"
#include "compiler/math/mathematics.h"
#include "compiler/math/matrices.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

using enum OpKind;

// Where boxes start and end along one axis of the image.
struct Span {
  Value start;
  Value end;

  // The older operators count pixels, with both ends included. `extra` is 1 for them, and otherwise 0.
  Value Size(double extra) const { return end - start + extra; }
  Value Centre() const { return 0.5 * (start + end); }
};

struct Boxes {
  Span across;
  Span down;

  // From the first four elements of the last axis.
  static Boxes Of(Value x) {
    const auto at = [&](int which) { return Row(x, x.rank() - 1, x.builder().Index(which)); };
    return {{at(0), at(2)}, {at(1), at(3)}};
  }
  Boxes Map(absl::FunctionRef<Value(Value)> f) const {
    return {{f(across.start), f(across.end)}, {f(down.start), f(down.end)}};
  }
  Value Area(double extra) const { return across.Size(extra) * down.Size(extra); }
  // The same boxes, whichever two opposite corners they were given by.
  Boxes Upright() const {
    const auto ordered = [](const Span& s) { return Span{Min(s.start, s.end), Max(s.start, s.end)}; };
    return {ordered(across), ordered(down)};
  }
};

Value SharedArea(const Boxes& a, const Boxes& b, double extra) {
  const auto shared = [&](const Span& s, const Span& t) {
    return Max(Span{Max(s.start, t.start), Min(s.end, t.end)}.Size(extra), 0);
  };
  return shared(a.across, b.across) * shared(a.down, b.down);
}

Boxes ReadBoxes(const LoweringCall& call, std::string_view name) {
  return Boxes::Of(call.WithDim(call.value(name), -1, 4));
}

// A row for each true box, and a column for each anchor.
Decomposed IntersectionOverUnion(LoweringCall& call) {
  constexpr double kLeastArea = 1e-10;
  const Shape shape{call.value("truths").dim(0), call.value("anchors").dim(0)};
  const Boxes truths = ReadBoxes(call, "truths").Map([&](Value v) { return Along(v, shape, 0); });
  const Boxes anchors = ReadBoxes(call, "anchors").Map([&](Value v) { return Along(v, shape, 1); });
  const Value shared = SharedArea(truths, anchors, 1);
  const bool is_of_union = FGC_TRY(call.Enum("mode", {"iou", "iof"})) == 0;
  return shared / ((is_of_union ? truths.Area(1) + anchors.Area(1) - shared : truths.Area(1)) + kLeastArea);
}

Checked<Value> ReadFour(const LoweringCall& call, std::string_view name, Value like) {
  Values numbers;
  for (const double number : FGC_TRY(call.Reals(name))) numbers.push_back(call.builder().Scalar(like.dtype(), number));
  FGC_TRY(call.Expect(numbers.size() == 4, name, "four numbers"));
  return Along(Vector(call.builder(), numbers, like.dtype()), like.shape(), 1);
}

// A code is the shift of the centre in units of the anchor's size, and the logarithm of the ratio of the sizes.
Decomposed Encode(LoweringCall& call) {
  const Boxes anchors = ReadBoxes(call, "anchors");
  const Boxes truths = Boxes::Of(FGC_TRY(call.Shaped("truths", {anchors.across.start.dim(0), 4})));
  const auto shift = [](const Span& from, const Span& to) { return (to.Centre() - from.Centre()) / from.Size(1); };
  const auto growth = [](const Span& from, const Span& to) { return Log(to.Size(1) / from.Size(1)); };
  const Value codes = Stack({shift(anchors.across, truths.across), shift(anchors.down, truths.down),
                             growth(anchors.across, truths.across), growth(anchors.down, truths.down)},
                            1);
  return (codes - FGC_TRY(ReadFour(call, "means", codes))) / FGC_TRY(ReadFour(call, "stds", codes));
}

Decomposed Decode(LoweringCall& call) {
  const Boxes anchors = ReadBoxes(call, "anchors");
  const Value given = FGC_TRY(call.Shaped("codes", {anchors.across.start.dim(0), 4}));
  const Boxes codes =
      Boxes::Of(given * FGC_TRY(ReadFour(call, "stds", given)) + FGC_TRY(ReadFour(call, "means", given)));
  const std::vector<double> image = FGC_TRY(call.Reals("max_shape"));
  FGC_TRY(call.Expect(image.size() == 2, "max_shape", "a height and a width"));
  const double most_growth = std::abs(std::log(FGC_TRY(call.Real("wh_ratio_clip"))));
  // Of a code, `start` is the shift and `end` the growth.
  const auto decoded = [&](const Span& anchor, const Span& code, double extent) {
    const Value centre = anchor.Centre() + anchor.Size(1) * code.start;
    const Value reach = 0.5 * anchor.Size(1) * Exp(Clamp(code.end, -most_growth, most_growth)) - 0.5;
    return Span{Clamp(centre - reach, 0, extent), Clamp(centre + reach, 0, extent)};
  };
  const Span across = decoded(anchors.across, codes.across, image[1]);
  const Span down = decoded(anchors.down, codes.down, image[0]);
  return Stack({across.start, down.start, across.end, down.end}, 1);
}

// `image` is a height, a width and the scale of both.
Decomposed LiesInImage(LoweringCall& call) {
  const Boxes boxes = ReadBoxes(call, "boxes");
  const Value image = Cast(FGC_TRY(call.Shaped("image", {3})), boxes.across.start.dtype());
  const auto at = [&](int which) { return Row(image, 0, call.builder().Index(which)); };
  const auto inside = [&](const Span& span, Value extent) {
    return LessEqual(0, span.start) & LessEqual(span.end, extent * at(2) - 1);
  };
  return inside(boxes.across, at(1)) & inside(boxes.down, at(0));
}

// Greedy suppression in each row of candidates, which come best first. `overlaps` says which of them overlap the one at
// a position of each row. The loop runs once for each that is kept, and at most `most` times.
Value Suppress(Value candidates, Value most, absl::FunctionRef<Value(Value)> overlaps) {
  Builder& b = candidates.builder();
  const Shape& shape = candidates.shape();
  const Value positions = Positions(b, shape, 1, DType::kI32);
  const Value end = Cast(Length(candidates, 1), DType::kI32);
  const auto first = [&](Value left) { return Reduce(kMin, Where(left, positions, end), {1}); };
  return While(
      most, Values{b.Zeros(candidates.type()), candidates, first(candidates)},
      [&](const Values& v) { return Any(Less(v[2], end)); },
      [&](Value, const Values& v) -> Values {
        const Value is_chosen = Equal(positions, ForEach(v[2], shape));
        const Value left = v[1] & !is_chosen & !overlaps(Cast(v[2], DType::kI64));
        return {v[0] | is_chosen, left, first(left)};
      })[0];
}

// The same for boxes, as [rows, candidates, corners].
Value SuppressBoxes(Value corners, Value candidates, Value most, Value threshold) {
  const Boxes boxes = Boxes::Of(corners).Upright().Map([](Value v) { return v.builder().Materialize(v); });
  return Suppress(candidates, most, [&](Value positions) {
    const Boxes chosen = boxes.Map([&](Value v) { return ForEach(Picked({v}, positions).re, v.shape()); });
    const Value shared = SharedArea(boxes, chosen, 0);
    return Less(threshold, shared / (boxes.Area(0) + chosen.Area(0) - shared));
  });
}

// Each row is a box and its score. Gives the rows from the best down, their numbers in that order, and which are kept.
Decomposed SortAndMask(LoweringCall& call) {
  Builder& b = call.builder();
  const Value x = call.value("x");
  call.Require(LessEqual(5, Length(x, 1)), Code::kExtentMismatch,
               "needs a box and a score in each row, but finds $0 numbers", {Length(x, 1)});
  const Value sorted = b.Gather(x, b.Sort(Row(x, 1, b.Index(4)), x.dim(0), true), 0);
  const Value kept = SuppressBoxes(Unsqueeze(sorted, 0), b.Full(DType::kBool, {1, x.dim(0)}, 1), Length(x, 0),
                                   FGC_TRY(call.ReadScalar("iou_threshold", x.dtype())));
  return Values{sorted, b.Iota(DType::kI32, x.dim(0)), Flatten(kept)};
}

// Gives the positions of those that are kept, best first. It is given either the boxes or all their overlaps.
Decomposed SelectBoxes(LoweringCall& call) {
  Builder& b = call.builder();
  const Value scores = call.value("scores");
  const Dim n = scores.dim(0);
  const Value order = b.Sort(scores, n, true);
  const Value candidates =
      Unsqueeze(Less(FGC_TRY(call.ReadScalar("score_threshold", scores.dtype())), b.Gather(scores, order, 0)), 0);
  const Value most = FGC_TRY(call.ReadSize("most"));
  const Value table =
      b.Gather(FGC_TRY(call.Has("boxes") ? call.Shaped("boxes", {n, 4}) : call.Shaped("overlaps", {n, n})), order, 0);
  const Value threshold = FGC_TRY(call.ReadScalar("threshold", table.dtype()));
  const auto by_table = [&](Value positions) {
    return Less(threshold, b.Gather(b.Gather(table, positions, 0), order, 1));
  };
  const Value kept = call.Has("boxes") ? SuppressBoxes(Unsqueeze(table, 0), candidates, most, threshold)
                                       : Suppress(candidates, most, by_table);
  return Cast(b.Gather(order, TrueIndices(kept), 0), DType::kI32);
}

// Suppresses within each class of each image, and keeps each image's best. Gives their boxes, scores, classes and
// count.
Decomposed SelectBoxesOfClasses(LoweringCall& call) {
  Builder& b = call.builder();
  const Value by_class = MoveAxis(call.value("scores"), 2, 1);
  const Dim n = by_class.dim(2);
  const Value scores = MergeAxes(by_class, 0, 2);
  const Value order = b.Sort(scores, n, true);
  const Value sorted = TakeAlong(scores, order, 1);
  const auto take = [](Value boxes, Value rows) {
    return TakeAlong(boxes, Spread(rows, Joined(rows.shape(), {4}), {2}), 1);
  };
  const Value corners = take(
      MergeAxes(call.BroadcastTo(MoveAxis(call.value("boxes"), 2, 1), Joined(by_class.shape(), {4})), 0, 2), order);
  const Value most_of_class = FGC_TRY(call.ReadSize("most_of_class"));
  const Value kept = SuppressBoxes(corners, Less(FGC_TRY(call.ReadScalar("score_threshold", sorted.dtype())), sorted),
                                   most_of_class, FGC_TRY(call.ReadScalar("threshold", sorted.dtype())));

  Value most = FGC_TRY(call.ReadSize("most"));
  if (FGC_TRY(call.Flag("pad_per_class"))) most = Min(most, most_of_class * Length(by_class, 1));
  const Dim count = call.CheckedShape({most})[0];
  const Shape of_image{by_class.dim(0), ToDim(b.Size(Dims(by_class, 1)))};
  const Value all = PadAxis(Reshape(Where(kept, sorted, -HUGE_VAL), of_image), 1, b.Index(0),
                            ToDim(Max(b.Extent(of_image[1]), most)), -HUGE_VAL);
  const Value best = b.Sort(all, count, true);
  const Value best_scores = TakeAlong(all, best, 1);
  const Value is_found = Less(-HUGE_VAL, best_scores);
  Value found = take(Reshape(corners, Joined(of_image, {4})), best);
  if (FGC_TRY(call.Flag("clip_boxes"))) found = Clamp(found, 0, 1);
  return Values{Where(Spread(is_found, found.shape(), {2}), found, 0), Where(is_found, best_scores, 0),
                Where(is_found, Cast(best / b.Extent(n), sorted.dtype()), 0), Sum(Cast(is_found, DType::kI32), {1})};
}

}  // namespace

Operators BoxOperators() {
  const auto define = DecompositionInF32;
  return {
      define("IOU", R"(anchors: float[2], truths: anchors[2], mode="iou")", IntersectionOverUnion),
      define("BoundingBoxEncode", "anchors: float[2], truths: anchors[2], means=(0,0,0,0), stds=(1,1,1,1)", Encode),
      define("BoundingBoxDecode",
             "anchors: float[2], codes: anchors[2], max_shape, means=(0,0,0,0), stds=(1,1,1,1), wh_ratio_clip=0.016",
             Decode),
      define("CheckValid", "boxes: float[2], image: numeric[1]", LiesInImage),
      define("NMSWithMask", "x: float[2], iou_threshold: value=0.5", SortAndMask),
      define("NonMaxSuppressionV3", "boxes: float[2], scores: float[1], most, threshold: value, score_threshold: value",
             SelectBoxes),
      define("NonMaxSuppressionWithOverlaps",
             "overlaps: float[2], scores: float[1], most, threshold: value, score_threshold: value", SelectBoxes),
      define("CombinedNonMaxSuppression",
             "boxes: float[4], scores: boxes[3], most_of_class, most, threshold: value, score_threshold: value, "
             "pad_per_class=false, clip_boxes=true",
             SelectBoxesOfClasses),
  };
}

}  // namespace fgc
