#include "tools/train/position.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"

namespace fgc::train {
namespace {

constexpr std::array kCounts{&Position::step,
                             &Position::epoch,
                             &Position::step_in_epoch,
                             &Position::overflows,
                             &Position::overflows_in_a_row,
                             &Position::checks_since_best};
constexpr std::array kAmounts{&Position::loss_sum, &Position::best};
constexpr std::string_view kBestEpoch = "fgc.best_epoch";
constexpr std::string_view kBestPrefix = "fgc.best.";

Tensor Listed(const Ints& numbers) {
  Tensor tensor = Tensor::Zeros(DType::kI64, {std::ssize(numbers)});
  for (int64_t i = 0; i < std::ssize(numbers); ++i) tensor.SetInteger(i, numbers[i]);
  return tensor;
}

Tensor AsTensor(const DataOrder& order) {
  return Listed({order.examples, order.batch_size, order.shuffles ? 1 : 0, static_cast<int64_t>(order.seed)});
}

std::string Describe(const Tensor& order) {
  return absl::StrCat(Count(order.Integer(0), "example"), " in batches of ", order.Integer(1),
                      order.Integer(2) != 0 ? ", shuffled" : ", not shuffled", ", with seed ",
                      static_cast<uint64_t>(order.Integer(3)));
}

}  // namespace

NamedTensors Encode(const BestWeights& best) {
  NamedTensors tensors{{std::string(kBestEpoch), Listed({best.epoch})}};
  for (const auto& [name, tensor] : best.weights) tensors.push_back({absl::StrCat(kBestPrefix, name), tensor});
  return tensors;
}

Checked<BestWeights> RestoreBest(const SavedRun& run, NamedTensors weights) {
  BestWeights best{0, std::move(weights)};
  for (const auto& [name, tensor] : Encode(best)) {
    const auto found = run.tensors.find(name);
    if (found == run.tensors.end() || found->second.TypeText() != tensor.TypeText()) {
      return Diagnostic{Code::kWeightsMismatch, "the checkpoint is of another run: it did not keep its best weights"}
          .InFile(run.path)
          .Help("leave out --restore-best; or start anew from its weights, with --weights and --initial-epoch");
    }
  }
  best.epoch = run.tensors.find(kBestEpoch)->second.Integer(0);
  for (auto& [name, tensor] : best.weights) tensor = run.tensors.at(absl::StrCat(kBestPrefix, name)).Clone();
  return best;
}

NamedTensors Encode(const Position& position, const DataOrder& order, int64_t steps_per_epoch) {
  Ints counts;
  for (const auto field : kCounts) counts.push_back(position.*field);
  Tensor amounts = Tensor::Zeros(DType::kF64, {std::ssize(kAmounts)});
  for (int64_t i = 0; const auto field : kAmounts) amounts.SetReal(i++, position.*field);
  return {{"epoch_num", Listed({position.LastStep(steps_per_epoch).first})},
          {"step_num", Listed({position.step})},
          {"fgc.counts", Listed(counts)},
          {"fgc.amounts", amounts},
          {"fgc.data_order", AsTensor(order)}};
}

Checked<Position> Restore(const SavedRun& run, const DataOrder& order, const NamedTensors& fixed, NamedTensors& state) {
  const auto misfit = [&](const std::string& cause) -> Diagnostic {
    return Diagnostic{Code::kWeightsMismatch, "the checkpoint is of another run: " + cause}.InFile(run.path).Help(
        "resume with the same model, data and settings; or start anew from its weights, with --weights and "
        "--initial-epoch");
  };
  for (const NamedTensors& wanted : {Encode({}, order, 0), state, fixed}) {
    for (const auto& [name, tensor] : wanted) {
      const auto found = run.tensors.find(name);
      if (found == run.tensors.end() || found->second.TypeText() != tensor.TypeText()) {
        return misfit(absl::StrCat("it has no `", name, "` of ", tensor.TypeText()));
      }
    }
  }
  const Tensor& saved_order = run.tensors.at("fgc.data_order");
  if (saved_order != AsTensor(order)) {
    return misfit(absl::StrCat("it had ", Describe(saved_order), ", and this one has ", Describe(AsTensor(order))));
  }
  for (const auto& [name, tensor] : fixed) {
    if (run.tensors.at(name).bytes() != tensor.bytes()) {
      return misfit(absl::StrCat("it has other values for `", name, "`, which this one does not train"));
    }
  }
  for (auto& [name, tensor] : state) tensor = run.tensors.at(name).Clone();
  Position position;
  for (int64_t i = 0; const auto field : kCounts) position.*field = run.tensors.at("fgc.counts").Integer(i++);
  for (int64_t i = 0; const auto field : kAmounts) position.*field = run.tensors.at("fgc.amounts").Real(i++);
  return position;
}

}  // namespace fgc::train
