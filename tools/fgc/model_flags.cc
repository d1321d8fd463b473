#include "tools/fgc/model_flags.h"

#include <cmath>

#include "tools/driver/model.h"

namespace fgc {

void AddModelArgument(Command& command, std::string& path) {
  command.Add("MODEL", "", &path, "A MindIR export, or text IR").Required().Reads();
}

void AddSourceFlags(Command& command, SourceOptions& source) {
  command
      .Add("--weights", "FILE", &source.weights,
           "Use the weights of a .ckpt, .safetensors or .npz file. May be repeated")
      .Reads();
  command.Add("--allow-missing", "", &source.allow_missing, "Keep the model's own values for weights that those lack")
      .Needs("--weights");
  command.Add("--key-file", "FILE", &source.key_file, "The key of encrypted models and checkpoints").Reads();
  command.Add("--input", "NAME=TYPE", &source.input_types, "Override or complete an input's type, as in 'x=f32[8,?]'");
}

void AddEngineFlags(Command& command, ModelOptions& model) {
  model.native.progress = ShowProgress;
  const auto choose = [&model](size_t position) { model.ChooseEngine(static_cast<Engine>(position)); };
  command.AddWords("--engine", {"host", "interpreter", "cuda", "cuda-sim"}, choose,
                   "Native code (the default), the reference interpreter, a GPU, or a GPU's code on the simulator");
  // Actions run in the order of their flags, so the engine has been chosen by now.
  const auto allow_tf32 = [&target = model.native.code.target] {
    if (target.device) target.device->tf32 = true;
  };
  command.AddSwitch("--tf32", allow_tf32, "On a GPU, let float32 products round their operands to 10 bits");
  const auto tune = [&target = model.native.code.target] {
    if (target.device) target.device->tunes = true;
  };
  command.AddSwitch("--tune", tune,
                    "On a GPU, time a few schedules for each product, and keep the fastest in the cache");
}

void AddCpuFlag(Command& command, std::string& cpu) {
  command.Add("--cpu", "", &cpu, "The processor that the host's code is for (default: " + cpu + ")")
      .OneOf({"sse2", "avx2", "avx_vnni", "avx512", "avx512_vnni", "avx512_bf16", "aarch64", "neon_dot", "neon_i8mm",
              "native"});
}

void AddPrecisionFlags(Command& command, ModelOptions& model) {
  PrecisionSettings& precision = model.precision;
  const auto choose = [&model](size_t position) {
    model.precision.lowest = static_cast<quantization::Precision>(position);
    if (std::optional<Device>& device = model.native.code.target.device) {
      device->tf32_in_attention = model.precision.lowers();
    }
  };
  command.AddWords("--precision", quantization::PrecisionNames(), choose,
                   "The lowest precision that matmuls and convolutions may use (default: the model's own)");
  command
      .Add("--calibration", "FILE", &precision.calibration,
           "Sample inputs, as for `train --data`, to choose scales by and to measure the error on")
      .Needs("--precision")
      .Reads();
  command
      .Add("--keep-wide", "NAME", &precision.keep_wide,
           "Leave this layer or class of cell in the model's own type. May be repeated")
      .Needs("--precision");
}

void AddCompilerFlag(Command& command, ModelOptions& model) {
  command.Add("--cc", "PROGRAM", &model.native.code.compiler, "The C compiler (default: $CC, cc, gcc or clang)");
}

void AddValueFlag(Command& command, std::vector<std::string>& values) {
  command.Add("--value", "NAME=NUMBERS", &values, "Give an input directly, as in n=5 or x=1,2,3");
}

void AddExecutionFlags(Command& command, ModelOptions& model, uint64_t& seed) {
  constexpr int kMostThreads = 1024;
  AddSourceFlags(command, model.source);
  AddEngineFlags(command, model);
  command.Add("--threads", "N", &model.run.threads, "Threads to use (default: the cores available)")
      .Within(1, kMostThreads);
  command.Add("--max-trips", "N", &model.run.max_trips, "Fail a call whose loops run more iterations than this")
      .Within(1, HUGE_VAL)
      .ShowDefault();
  command.Add("--seed", "N", &seed, "Seed Dropout, the random operators and shuffling").ShowDefault();
  AddCompilerFlag(command, model);
  command.AddFormat();
}

}  // namespace fgc
