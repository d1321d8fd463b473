#include "tools/train/objective.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "compiler/math/composites.h"
#include "compiler/passes/finite_checks.h"
#include "compiler/passes/simplify.h"
#include "compiler/passes/wrapper.h"

namespace fgc::train {
namespace {

using enum OpKind;

constexpr int64_t kIgnoredLabel = -100;

bool IsShare(double label) { return label >= 0 && label <= 1; }

struct Score {
  Value sum;
  Value count;
};

Checked<Value> FirstResult(const Module& forward, const Values& results) {
  if (!results.empty() && IsFloat(results[0].dtype())) {
    return Cast(results[0], Promote(results[0].dtype(), DType::kF32));
  }
  return Diagnostic{Code::kDTypeMismatch, "the model's first result is not a tensor of floats of one rank"}
      .InFile(forward.path)
      .Help("export it so that it gives its logits, its predictions or its loss first");
}

Checked<Value> AsLoss(const Module& forward, Value result) {
  const Value fits = Equal(result.builder().Size(result.shape()), 1);
  const std::string message =
      absl::StrCat("the model's first result is ", result.type().Text(), ", which is not one loss");
  if (fits.splat() == 0.0) {
    return Diagnostic{Code::kExtentMismatch, message}
        .InFile(forward.path)
        .Help("name a loss and an optimizer for `fgc train`, or export the network together with its loss");
  }
  result.builder().Check(fits, Code::kExtentMismatch, message);
  return Reshape(result, {});
}

class Scorer {
 public:
  Scorer(const Module& forward, const Dataset& data, BatchSize size, const Task& task)
      : forward_(forward), data_(data), size_(size), task_(task), wrapper_(forward), b_(wrapper_.builder()) {}

  Checked<> CallModel() {
    const std::vector<Input> inputs = InputsOf(forward_);
    Values arguments;
    for (size_t i = 0; const Type& type : data_.TypesFor(size_.room)) {
      const Value column = wrapper_.AddInput(data_.columns()[i].key, type);
      i < inputs.size() ? arguments.push_back(Cast(column, inputs[i].type.dtype)) : void(labels_ = column);
      ++i;
    }
    z_ = FGC_TRY(FirstResult(forward_, wrapper_.Call(arguments)));
    return {};
  }

  Checked<Score> Measure(const Metric& metric) {
    if (metric.kind == Metric::Kind::kLoss) return LossOf(task_.loss);
    if (metric.kind != Metric::Kind::kAccuracy) {
      return LossOf(metric.kind == Metric::Kind::kMae ? Loss::kL1 : Loss::kMse);
    }
    if (task_.loss == Loss::kBceWithLogits && metric.top == 1) {
      const Value agrees = Equal(Less(0, z_), Less(0.5, FGC_TRY(Targets()))) & !IsNan(z_);
      return Total(Cast(agrees, z_.dtype()));
    }
    return Accuracy(metric.top);
  }

  Module Finish(const Values& results) { return wrapper_.Finish(results); }

 private:
  const Column& label_column() const { return data_.columns().back(); }

  // What the shapes leave open is checked at run time.
  Checked<> RequireFit(Value fits, std::string help) {
    std::string message = absl::StrCat("a batch of `label` is ", labels_.type().Text(),
                                       ", which does not fit the model's result, of ", z_.type().Text());
    if (fits.splat() == 0.0) return data_.Fault(std::move(message), std::move(help));
    b_.Check(fits, Code::kBadData, std::move(message));
    return {};
  }

  Checked<> RequireEachLabel(absl::FunctionRef<bool(double)> holds, std::string_view wanted, std::string help) const {
    const Tensor& array = label_column().array;
    for (int64_t i = 0, size = array.size(); i < size; ++i) {
      if (!holds(array.Real(i))) {
        return data_.Fault(
            absl::StrCat("row ", label_column().RowOf(i), " of `label` holds ", array.ElementText(i), ", but ", wanted),
            std::move(help));
      }
    }
    return {};
  }

  // The labels in the result's own shape.
  Checked<Value> Targets() {
    Value fits = Equal(b_.Size(labels_.shape()), b_.Size(z_.shape()));
    for (int axis = 0; labels_.rank() == z_.rank() && axis < z_.rank(); ++axis) {
      fits = fits & Equal(Length(labels_, axis), Length(z_, axis));
    }
    FGC_TRY(RequireFit(fits, "give a target for each element of the result"));
    return Reshape(Cast(labels_, z_.dtype()), z_.shape());
  }

  Shape RowsFor(int64_t class_axis) const { return Pick(z_.shape(), OtherAxes(z_.rank(), {class_axis})); }
  bool HasShares() const {
    return StaticSize(labels_.shape()) == StaticSize(z_.shape()) &&
           StaticSize(z_.shape()) != StaticSize(RowsFor(ClassAxis()));
  }

  // MindSpore has the classes on axis 1. They may be last, if the labels allow nothing else.
  int64_t ClassAxis() const {
    if (task_.class_axis) return *task_.class_axis + (*task_.class_axis < 0 ? z_.rank() : 0);
    const std::optional<int64_t> labels = StaticSize(labels_.shape());
    return z_.rank() < 2 || (StaticSize(RowsFor(1)) != labels && StaticSize(RowsFor(z_.rank() - 1)) == labels)
               ? z_.rank() - 1
               : 1;
  }

  // The class of each row of logits.
  Checked<Value> Classes() {
    if (task_.class_axis && (ClassAxis() < 0 || ClassAxis() >= z_.rank())) {
      return Diagnostic{Code::kWrongUsage, absl::StrCat("the model's result is ", z_.type().Text(),
                                                        ", which has no axis ", *task_.class_axis)}
          .Help("change --class-axis");
    }
    if (!task_.class_axis && z_.rank() > 2 && (HasShares() || z_.dim(1) == z_.dim(-1))) {
      task_.notify(
          absl::StrCat("the classes of ", z_.type().Text(),
                       " are taken to lie along axis 1, as in MindSpore; if they are last, pass --class-axis -1"));
    }
    FGC_TRY(RequireFit(b_.Scalar(DType::kBool, z_.rank() > 0 && z_.dim(ClassAxis()) != 1 ? 1 : 0),
                       "classes need a logit each; for one logit, use --loss bce-with-logits"));
    const int64_t axis = ClassAxis();
    if (HasShares()) {
      FGC_TRY(
          RequireEachLabel(IsShare, "a class's share lies from 0 to 1", "give one-hot rows, or a class for each row"));
    }
    if (HasShares()) {
      return LabelOfExtreme(kMax, FGC_TRY(Targets()), Positions(b_, z_.shape(), axis, DType::kI32), {axis});
    }
    FGC_TRY(
        RequireFit(Equal(b_.Size(labels_.shape()), b_.Size(RowsFor(axis))), "give one class for each row of logits"));
    const auto count = static_cast<double>(z_.dim(axis).is_static() ? z_.dim(axis).size : INT32_MAX);
    bool ignores_all = true;
    const auto is_class = [&](double label) {
      ignores_all &= label == kIgnoredLabel;
      ignores_some_ |= label == kIgnoredLabel;
      return label == kIgnoredLabel || (label >= 0 && label < count && label == std::floor(label));
    };
    FGC_TRY(RequireEachLabel(is_class, absl::StrCat("the model's classes are 0 to ", count - 1),
                             "number the classes from 0; a row whose label is -100 is left out"));
    if (ignores_all) return data_.Fault("every label is -100, so no row counts", "check the step that made them");
    const Value classes = Reshape(Cast(labels_, DType::kI32), RowsFor(axis));
    if (!z_.dim(axis).is_static()) {
      b_.Check(All(Less(Cast(classes, DType::kI64), Length(z_, axis))), Code::kBadData,
               "a label is past the model's $0 classes", {Length(z_, axis)});
    }
    return classes;
  }

  Score Total(Value terms, Value counts = {}) {
    if (size_.examples < size_.room) {
      const Value size = b_.Size(terms.shape());
      const Value real =
          Reshape(Less(b_.Iota(DType::kI64, ToDim(size)), size * b_.Index(size_.examples) / b_.Index(size_.room)),
                  terms.shape());
      counts = counts.valid() ? counts & real : real;
    }
    if (!counts.valid()) return {Sum(terms), Cast(b_.Size(terms.shape()), terms.dtype())};
    return {Sum(Where(counts, terms, 0)), Sum(Cast(counts, terms.dtype()))};
  }

  Value Counted(Value classes) const { return ignores_some_ ? NotEqual(classes, kIgnoredLabel) : Value(); }

  // The logit of each row that its class picks.
  Value OfClass(Value classes) {
    const int64_t axis = ClassAxis();
    return Squeeze(TakeAlong(z_, Unsqueeze(ignores_some_ ? Max(classes, 0) : classes, axis), axis), {axis});
  }

  Checked<Score> CrossEntropy() {
    const Value classes = FGC_TRY(Classes());
    const Ints axes{ClassAxis()};
    if (HasShares()) {
      const Value shares = FGC_TRY(Targets());
      return Total(-Sum(Where(Equal(shares, 0), 0, shares * LogSoftmax(z_, axes[0])), axes));
    }
    // In this form and order, the gradient scales the powers that are already there, then touches one logit a row.
    const Value own = OfClass(classes);
    const Value most = StopGradient(Reduce(kMax, z_, axes));
    const Value powers = Exp(z_ - Spread(most, z_.shape(), axes));
    return Total(Log(Sum(powers, axes)) + (most - own), Counted(classes));
  }

  // Of equal logits, the first ranks higher.
  Checked<Score> Accuracy(int64_t top) {
    const Value classes = FGC_TRY(Classes());
    const Ints axes{ClassAxis()};
    const Value own = Spread(OfClass(classes), z_.shape(), axes);
    const Value earlier = Less(Positions(b_, z_.shape(), axes[0], DType::kI32), Spread(classes, z_.shape(), axes));
    const Value ahead = Sum(Cast((!LessEqual(z_, own)) | (Equal(z_, own) & earlier), DType::kI64), axes);
    return Total(Cast(Less(ahead, b_.Index(top)), z_.dtype()), Counted(classes));
  }

  Checked<Score> LossOf(Loss loss) {
    if (loss == Loss::kOutput) return Score{FGC_TRY(AsLoss(forward_, z_)), b_.Scalar(z_.dtype(), 1)};
    if (loss == Loss::kCrossEntropy) return CrossEntropy();
    const Value y = FGC_TRY(Targets());
    if (loss != Loss::kBceWithLogits) return Total(loss == Loss::kMse ? Square(z_ - y) : Abs(z_ - y));
    FGC_TRY(RequireEachLabel(IsShare, "a target of this loss lies from 0 to 1", "give 0 for no and 1 for yes"));
    return Total(y * Softplus(-z_) + (1 - y) * Softplus(z_));
  }

  const Module& forward_;
  const Dataset& data_;
  BatchSize size_;
  const Task& task_;
  Wrapper wrapper_;
  Builder& b_;
  Value z_;
  Value labels_;
  bool ignores_some_ = false;
};

}  // namespace

Checked<Module> AddLoss(const Module& forward, const Dataset& data, BatchSize size, const Task& task) {
  Scorer scorer(forward, data, size, task);
  FGC_TRY(scorer.CallModel());
  const Score score = FGC_TRY(scorer.Measure(Metric{}));
  return RequireFiniteLoss(Simplify(scorer.Finish({score.sum / Max(score.count, 1)})));
}

Checked<Module> AddOwnLoss(const Module& forward) {
  Wrapper wrapper(forward);
  const Value loss = FGC_TRY(AsLoss(forward, FGC_TRY(FirstResult(forward, wrapper.Call(wrapper.CopyInputs())))));
  return RequireFiniteLoss(Simplify(wrapper.Finish({loss})));
}

Checked<Module> AddMetrics(const Module& forward, const Dataset& data, BatchSize size, const Task& task,
                           std::span<const Metric> metrics) {
  Scorer scorer(forward, data, size, task);
  FGC_TRY(scorer.CallModel());
  Values results;
  for (const Metric& metric : metrics) {
    const Score score = FGC_TRY(scorer.Measure(metric));
    // A model's own loss is a mean over its batch.
    const double weight = task.loss == Loss::kOutput ? static_cast<double>(size.examples) : 1;
    results.insert(results.end(), {score.sum * weight, score.count * weight});
  }
  return Simplify(scorer.Finish(results));
}

}  // namespace fgc::train
