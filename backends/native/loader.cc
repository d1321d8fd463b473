#include "backends/native/loader.h"

#include <dlfcn.h>

#include <cstring>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "backends/runtime/fgc_runtime.h"
#include "compiler/ir/run_time_errors.h"

namespace fgc::native {
namespace {

std::vector<Tensor> ReadWords(const int64_t* words, const std::vector<Type>& types) {
  std::vector<Tensor> tensors;
  for (const Type& type : types) {
    Ints shape(words + 1, words + 1 + type.rank());
    const void* elements = words;
    if (type.rank() > 0 && Product(shape) > 0) std::memcpy(static_cast<void*>(&elements), words, sizeof elements);
    tensors.push_back(Tensor::View(type.dtype, std::move(shape), elements, nullptr));
    words += 1 + type.rank();
  }
  return tensors;
}

class NativeProgram : public Executable {
 public:
  NativeProgram(ProgramInfo info, std::vector<Tensor> weights, RunOptions options)
      : info_(std::move(info)), weights_(std::move(weights)), options_(std::move(options)) {
    for (const Tensor& weight : weights_) weight_table_.push_back(weight.data());
  }

  ~NativeProgram() override {
    if (instance_ != nullptr) fgc_destroy(instance_);
    if (library_ != nullptr) dlclose(library_);
  }

  Checked<> Open(File file) {
    file_ = std::move(file);  // While it is open, no other library can have its path.
    const std::string& path = file_->path();
    library_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    const auto* program =
        library_ != nullptr ? static_cast<const FgcProgram*>(dlsym(library_, "fgc_program")) : nullptr;
    if (program == nullptr) {
      const std::string cause = dlerror();
      return Diagnostic{Code::kUnreadableFile, "cannot load the compiled model: " + cause}.InFile(path).Help(
          cause.starts_with("libnccl") ? "add the CUDA toolkit's libraries to LD_LIBRARY_PATH"
                                       : "set FGC_CACHE_DIR to a folder from which programs may be run");
    }
    const FgcOptions options{options_.threads,
                             options_.max_trips,
                             limits::kCallDepth,
                             MemoryLimit() / 2,
                             options_.print ? Listen : nullptr,
                             this,
                             options_.exchange ? Exchange : nullptr,
                             options_.rank,
                             nullptr,
                             options_.gpu};
    instance_ = fgc_create(program, weight_table_.data(), &options);
    if (instance_ == nullptr) return WithDetails(OutOfMemory({}), Ints{program->stack_bytes});
    return {};
  }

  Checked<> Call(std::span<const Tensor> inputs, std::span<NamedTensor> state) override {
    arguments_.clear();
    AddArguments(inputs, state);
    return Interpret(fgc_call(instance_, arguments_.data()));
  }

  Checked<> CallEach(std::span<const std::vector<Tensor>> calls, std::span<NamedTensor> state, const volatile int& stop,
                     std::vector<double>& results) override {
    arguments_.clear();
    for (const std::vector<Tensor>& inputs : calls) AddArguments(inputs, state);
    int64_t count = std::ssize(calls);
    Ints words(count * info_.results.size());
    const int status =
        fgc_call_each(instance_, &count, arguments_.data(), std::ssize(arguments_) / count, words.data(), &stop);
    for (size_t i = 0; i < count * info_.results.size(); ++i) {
      results.push_back(Tensor::View(info_.results[i % info_.results.size()].dtype, {}, &words[i], nullptr).Real(0));
    }
    return Interpret(status);
  }

  void KeepState() override { fgc_keep_state(instance_); }

  Checked<> RecallState(std::span<NamedTensor> state) override {
    for (const NamedTensor& item : state) FGC_TRY(Interpret(fgc_recall_state(instance_, item.tensor.data())));
    return {};
  }

  std::vector<Tensor> Results() const override { return ReadWords(fgc_results(instance_), info_.results); }

  std::vector<KernelTime> TakeProfile() override {
    std::vector<KernelTime> kernels = info_.kernels;
    FgcKernelTime* total = fgc_kernel_times(instance_);
    for (KernelTime& kernel : kernels) {
      const FgcKernelTime taken = std::exchange(*total++, {});
      kernel.launches = taken.launches;
      kernel.counts = taken.counts;
      kernel.seconds = static_cast<double>(taken.nanoseconds) * 1e-9;
    }
    return kernels;
  }

 private:
  void AddArguments(std::span<const Tensor> inputs, std::span<NamedTensor> state) {
    for (const Tensor& input : inputs) {
      int64_t& word = arguments_.emplace_back(reinterpret_cast<intptr_t>(input.data()));
      if (input.rank() == 0) std::memcpy(&word, input.data(), ByteSize(input.dtype()));
      arguments_.insert(arguments_.end(), input.shape().begin(), input.shape().end());
    }
    for (NamedTensor& item : state) {
      arguments_.insert(arguments_.end(), {reinterpret_cast<intptr_t>(item.tensor.mutable_data()), item.tensor.size()});
    }
  }

  // Turns what a call of the runtime returned into the error that it stands for, if any.
  Checked<> Interpret(int status) {
    if (status == 0) return {};
    if (!exchanged_.ok()) return std::exchange(exchanged_, {});
    if (status == FGC_DEVICE_FAULT) {
      return Diagnostic{Code::kDeviceUnavailable, fgc_trouble(instance_)}.Help(
          "see what nvidia-smi says, or use --engine host");
    }
    const Diagnostic& reason = info_.errors[status - 1];
    if (reason.code == Code::kTooManyIterations) return WithDetails(reason, {&options_.max_trips, 1});
    return WithDetails(reason, {fgc_fault_details(instance_), FGC_FAULT_DETAILS});
  }

  static void Listen(void* context, int64_t which, const int64_t* words) {
    const auto& self = *static_cast<const NativeProgram*>(context);
    const ProgramInfo::Print& print = self.info_.prints[which];
    self.options_.print(print.texts, ReadWords(words, print.values));
  }

  static int Exchange(void* context, int64_t which, const int64_t* words) {
    auto& self = *static_cast<NativeProgram*>(context);
    if (which == FGC_CHECK_PEERS) {
      if (Checked<> peers = self.options_.check_peers(); !peers.ok()) self.exchanged_ = std::move(peers);
      return self.exchanged_.ok() ? 1 : 0;
    }
    const auto& [collective, operands, results] = self.info_.exchanges[which];
    std::vector<Tensor> filled = ReadWords(words + WordCount(operands), results);
    self.exchanged_ = self.options_.exchange(collective, ReadWords(words, operands), filled);
    return self.exchanged_.ok() ? 1 : 0;
  }

  ProgramInfo info_;
  Checked<> exchanged_;
  std::vector<Tensor> weights_;
  RunOptions options_;
  std::vector<const void*> weight_table_;
  File file_;
  void* library_ = nullptr;
  FgcInstance* instance_ = nullptr;
  Ints arguments_;
};

}  // namespace

Checked<std::unique_ptr<Executable>> LoadProgram(const Cache::Entry& library, ProgramInfo info,
                                                 std::vector<Tensor> weights, const RunOptions& options) {
  auto program = std::make_unique<NativeProgram>(std::move(info), std::move(weights), options);
  FGC_TRY(program->Open(library.file));
  return std::unique_ptr<Executable>(std::move(program));
}

}  // namespace fgc::native
