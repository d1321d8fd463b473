#include "compiler/training/objective.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "compiler/math/composites.h"
#include "compiler/passes/simplify.h"
#include "compiler/passes/wrapper.h"

namespace fgc::train {
namespace {

using enum OpKind;

constexpr int64_t kIgnoredLabel = -100;

bool IsProbability(double label) { return label >= 0 && label <= 1; }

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

// Builds losses and metrics on the model's first result.
class Scorer {
 public:
  Scorer(const Module& forward, const BatchSpec& batch, const LossOptions& loss)
      : forward_(forward), batch_(batch), loss_(loss), wrapper_(forward), b_(wrapper_.builder()) {}

  Checked<> CallModel() {
    const std::vector<Input> inputs = InputsOf(forward_);
    Values arguments;
    for (const auto& [name, type] : batch_.columns) {
      const Value column = wrapper_.AddInput(name, type);
      if (arguments.size() < inputs.size()) {
        arguments.push_back(Cast(column, inputs[arguments.size()].type.dtype));
      } else {
        labels_ = column;
      }
    }
    output_ = FGC_TRY(FirstResult(forward_, wrapper_.Call(arguments)));
    return {};
  }

  Checked<Score> Measure(const Metric& metric) {
    if (metric.kind == Metric::Kind::kLoss) return LossOf(loss_.kind);
    if (metric.kind != Metric::Kind::kAccuracy) {
      return LossOf(metric.kind == Metric::Kind::kMae ? Loss::kL1 : Loss::kMse);
    }
    if (loss_.kind == Loss::kBceWithLogits && metric.top == 1) {
      const Value agrees = Equal(Less(0, output_), Less(0.5, FGC_TRY(Targets()))) & !IsNan(output_);
      return Total(Cast(agrees, output_.dtype()));
    }
    return Accuracy(metric.top);
  }

  Module Finish(const Values& results) { return wrapper_.Finish(results); }

 private:
  Diagnostic DataError(std::string message, std::string help) const {
    return Diagnostic{Code::kBadData, std::move(message)}.InFile(batch_.path).Help(std::move(help));
  }

  // A mismatch that dynamic extents hide for now is checked at run time.
  Checked<> RequireFit(Value fits, std::string help) {
    std::string message = absl::StrCat("a batch of `label` is ", labels_.type().Text(),
                                       ", which does not fit the model's result, of ", output_.type().Text());
    if (fits.splat() == 0.0) return DataError(std::move(message), std::move(help));
    b_.Check(fits, Code::kBadData, std::move(message));
    return {};
  }

  Checked<> RequireEachLabel(absl::FunctionRef<bool(double)> holds, std::string_view wanted, std::string help) const {
    if (!batch_.all_labels) return {};
    const Tensor& array = *batch_.all_labels;
    for (int64_t i = 0, size = array.size(); i < size; ++i) {
      if (!holds(array.Real(i))) {
        const int64_t row = array.rank() > 0 ? i / (size / array.shape()[0]) : 0;
        return DataError(absl::StrCat("row ", row, " of `label` holds ", array.ElementText(i), ", but ", wanted),
                         std::move(help));
      }
    }
    return {};
  }

  // The labels in the result's own shape.
  Checked<Value> Targets() {
    Value fits = Equal(b_.Size(labels_.shape()), b_.Size(output_.shape()));
    for (int axis = 0; labels_.rank() == output_.rank() && axis < output_.rank(); ++axis) {
      fits = fits & Equal(Length(labels_, axis), Length(output_, axis));
    }
    FGC_TRY(RequireFit(fits, "give a target for each element of the result"));
    return Reshape(Cast(labels_, output_.dtype()), output_.shape());
  }

  Shape RowsFor(int64_t class_axis) const { return Pick(output_.shape(), OtherAxes(output_.rank(), {class_axis})); }
  // Whether the labels are a probability for each class, and not a class for each row.
  bool HasSoftLabels() const {
    return StaticSize(labels_.shape()) == StaticSize(output_.shape()) &&
           StaticSize(output_.shape()) != StaticSize(RowsFor(ClassAxis()));
  }

  // MindSpore has the classes on axis 1. They may be last, if the labels allow nothing else.
  int64_t ClassAxis() const {
    if (loss_.class_axis) return *loss_.class_axis + (*loss_.class_axis < 0 ? output_.rank() : 0);
    const std::optional<int64_t> labels = StaticSize(labels_.shape());
    return output_.rank() < 2 || (StaticSize(RowsFor(1)) != labels && StaticSize(RowsFor(output_.rank() - 1)) == labels)
               ? output_.rank() - 1
               : 1;
  }

  // The class of each row of logits, after checking that the labels fit. Of soft labels, it is the likeliest class.
  Checked<Value> Classes() {
    if (loss_.class_axis && (ClassAxis() < 0 || ClassAxis() >= output_.rank())) {
      return Diagnostic{Code::kWrongUsage, absl::StrCat("the model's result is ", output_.type().Text(),
                                                        ", which has no axis ", *loss_.class_axis)}
          .Help("change --class-axis");
    }
    if (!loss_.class_axis && output_.rank() > 2 && (HasSoftLabels() || output_.dim(1) == output_.dim(-1))) {
      loss_.notify(
          absl::StrCat("the classes of ", output_.type().Text(),
                       " are taken to lie along axis 1, as in MindSpore; if they are last, pass --class-axis -1"));
    }
    FGC_TRY(RequireFit(b_.Scalar(DType::kBool, output_.rank() > 0 && output_.dim(ClassAxis()) != 1 ? 1 : 0),
                       "classes need a logit each; for one logit, use --loss bce-with-logits"));
    const int64_t axis = ClassAxis();
    if (HasSoftLabels()) {
      FGC_TRY(RequireEachLabel(IsProbability, "a class's share lies from 0 to 1",
                               "give one-hot rows, or a class for each row"));
      return LabelOfExtreme(kMax, FGC_TRY(Targets()), Positions(b_, output_.shape(), axis, DType::kI32), {axis});
    }
    FGC_TRY(
        RequireFit(Equal(b_.Size(labels_.shape()), b_.Size(RowsFor(axis))), "give one class for each row of logits"));
    const auto count = static_cast<double>(output_.dim(axis).is_static() ? output_.dim(axis).size : INT32_MAX);
    bool ignores_all = batch_.all_labels.has_value();
    const auto is_class = [&](double label) {
      ignores_all &= label == kIgnoredLabel;
      ignores_some_ |= label == kIgnoredLabel;
      return label == kIgnoredLabel || (label >= 0 && label < count && label == std::floor(label));
    };
    FGC_TRY(RequireEachLabel(is_class, absl::StrCat("the model's classes are 0 to ", count - 1),
                             "number the classes from 0; a row whose label is -100 is left out"));
    if (ignores_all) return DataError("every label is -100, so no row counts", "check the step that made them");
    const Value classes = Reshape(Cast(labels_, DType::kI32), RowsFor(axis));
    if (!output_.dim(axis).is_static()) {
      b_.Check(All(Less(Cast(classes, DType::kI64), Length(output_, axis))), Code::kBadData,
               "a label is past the model's $0 classes", {Length(output_, axis)});
    }
    return classes;
  }

  // Sums the terms and counts them. It leaves out those of padding, and those where `counts` is given and is false.
  Score Total(Value terms, Value counts = {}) {
    if (batch_.size.examples < batch_.size.room) {
      const Value size = b_.Size(terms.shape());
      const Value real = Reshape(
          Less(b_.Iota(DType::kI64, ToDim(size)), size * b_.Index(batch_.size.examples) / b_.Index(batch_.size.room)),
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
    return Squeeze(TakeAlong(output_, Unsqueeze(ignores_some_ ? Max(classes, 0) : classes, axis), axis), {axis});
  }

  Checked<Score> CrossEntropy() {
    const Value classes = FGC_TRY(Classes());
    const Ints axes{ClassAxis()};
    if (HasSoftLabels()) {
      const Value probabilities = FGC_TRY(Targets());
      return Total(-Sum(Where(Equal(probabilities, 0), 0, probabilities * LogSoftmax(output_, axes[0])), axes));
    }
    // This is not written as a log-softmax. In this form and order, the gradient only scales the exponentials that the
    // forward pass has stored, and then updates one logit in each row.
    const Value own = OfClass(classes);
    const Value most = StopGradient(Reduce(kMax, output_, axes));
    const Value powers = Exp(output_ - Spread(most, output_.shape(), axes));
    return Total(Log(Sum(powers, axes)) + (most - own), Counted(classes));
  }

  // A row is right if fewer than `top` logits rank above that of its class. Of equal logits, the first ranks higher.
  Checked<Score> Accuracy(int64_t top) {
    const Value classes = FGC_TRY(Classes());
    const Ints axes{ClassAxis()};
    const Value own = Spread(OfClass(classes), output_.shape(), axes);
    const Value earlier =
        Less(Positions(b_, output_.shape(), axes[0], DType::kI32), Spread(classes, output_.shape(), axes));
    const Value ahead = Sum(Cast((!LessEqual(output_, own)) | (Equal(output_, own) & earlier), DType::kI64), axes);
    return Total(Cast(Less(ahead, b_.Index(top)), output_.dtype()), Counted(classes));
  }

  Checked<Score> LossOf(Loss loss) {
    if (loss == Loss::kOutput) return Score{FGC_TRY(AsLoss(forward_, output_)), b_.Scalar(output_.dtype(), 1)};
    if (loss == Loss::kCrossEntropy) return CrossEntropy();
    const Value y = FGC_TRY(Targets());
    if (loss != Loss::kBceWithLogits) return Total(loss == Loss::kMse ? Square(output_ - y) : Abs(output_ - y));
    FGC_TRY(RequireEachLabel(IsProbability, "a target of this loss lies from 0 to 1", "give 0 for no and 1 for yes"));
    return Total(y * Softplus(-output_) + (1 - y) * Softplus(output_));
  }

  const Module& forward_;
  const BatchSpec& batch_;
  const LossOptions& loss_;
  Wrapper wrapper_;
  Builder& b_;
  Value output_;  // The model's first result, in float32 or wider.
  Value labels_;
  bool ignores_some_ = false;
};

}  // namespace

Checked<Module> AddLoss(const Module& forward, const BatchSpec& batch, const LossOptions& loss) {
  Scorer scorer(forward, batch, loss);
  FGC_TRY(scorer.CallModel());
  const Score score = FGC_TRY(scorer.Measure(Metric{}));
  return scorer.Finish({score.sum / Max(score.count, 1)});
}

Checked<Module> AddMetrics(const Module& forward, const BatchSpec& batch, const LossOptions& loss,
                           std::span<const Metric> metrics) {
  Scorer scorer(forward, batch, loss);
  FGC_TRY(scorer.CallModel());
  Values results;
  for (const Metric& metric : metrics) {
    const Score score = FGC_TRY(scorer.Measure(metric));
    // A model's own loss is a mean over its batch.
    const double weight = loss.kind == Loss::kOutput ? static_cast<double>(batch.size.examples) : 1;
    results.insert(results.end(), {score.sum * weight, score.count * weight});
  }
  return scorer.Finish(results);
}

// Once the state's next values are cut off, any use of the generator that is still live leads to a result.
bool DrawsRandomNumbers(const Module& module) {
  Wrapper wrapper(module);
  const Values results = wrapper.Call(wrapper.CopyInputs());
  for (Wrapper::StateVariable& variable : wrapper.state()) {
    variable.after = wrapper.builder().Zeros(variable.before.type());
  }
  const Module alone = Simplify(wrapper.Finish(results));
  return std::ranges::any_of(alone.ops, [&](const Op& op) {
    return !op.operands.empty() && alone.values[op.operands[0]].name == kGeneratorName;
  });
}

}  // namespace fgc::train
