#include "backends/cuda/toolkit.h"

#include <dlfcn.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <map>
#include <set>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace fgc::cuda {
namespace {

constexpr std::string_view kSimulator =
#include "backends/cuda/simulator/sources_text.inc"
    ;

Diagnostic Unavailable(std::string cause, std::string_view remedy) {
  return Diagnostic{Code::kDeviceUnavailable, std::move(cause)}.Help(
      absl::StrCat(remedy, ", or use --engine cuda-sim or host"));
}

// The host's compiler, set up to build CUDA source as C++ against the simulator's headers.
Checked<native::Toolchain> SimulatorToolchain(const std::string& compiler) {
  native::CompilerSetup setup = FGC_TRY(native::FindHostCompiler(compiler, HostInstructionSet()));
  std::erase(setup.c_flags, "-std=gnu11");
  setup.cuda_flags = setup.c_flags;
  setup.cuda_flags.insert(setup.cuda_flags.end(),
                          {"-xc++", "-std=c++17", "-fno-exceptions", "-fno-threadsafe-statics", "-O1"});
  setup.c_flags.emplace_back("-std=gnu11");
  setup.help = "install g++ or Clang, which the simulator needs, or name one with --cc";
  for (const auto& [stem, text] : std::initializer_list<std::pair<std::string_view, std::string_view>>{
#include "backends/cuda/simulator/headers_table.inc"
       }) {
    setup.headers.push_back({absl::StrCat(stem, ".h"), std::string(text)});
  }
  setup.support.push_back({.text = native::JoinSources({&kSimulator, 1}), .name = "fgc_simulator"});
  return native::Toolchain(std::move(setup));
}

// Machine code for each architecture that nvcc knows, and PTX, which the driver can compile for any later GPU.
Checked<native::Command> ArchitectureFlags(const native::CompilerSetup& nvcc, const Device& device) {
  std::set<int> known;
  const std::string list = FGC_TRY(native::Ask(nvcc, {"--list-gpu-arch"}));
  for (std::string_view word : absl::StrSplit(list, absl::ByAsciiWhitespace())) {
    if (int number = 0; absl::ConsumePrefix(&word, "compute_") && absl::SimpleAtoi(word, &number)) known.insert(number);
  }
  native::Command flags;
  for (const int number : device.architectures) {
    const std::string name = absl::StrCat(number, number == Device::kWithWarpgroups ? "a" : "");
    if (known.contains(number)) flags.push_back(absl::StrCat("-gencode=arch=compute_", name, ",code=sm_", name));
  }
  // Code for the one GPU at hand goes nowhere else.
  if (device.architectures.size() == 1 && !flags.empty()) return flags;
  const auto later = known.upper_bound(device.architectures.back());
  if (later == known.begin()) {
    return Diagnostic{Code::kCompilerUnavailable,
                      absl::StrCat("`", nvcc.command[0], "` is too new to compile for this GPU, which is an sm_",
                                   device.architectures.back())}
        .Help("install a CUDA 12, from 12.1 on, and name its nvcc in $CUDACXX");
  }
  flags.push_back(absl::StrCat("-gencode=arch=compute_", *std::prev(later), ",code=compute_", *std::prev(later)));
  return flags;
}

// Calls a function of NVIDIA's driver, once that has been started.
template <typename... Arguments>
Checked<> CallDriver(const char* name, Arguments... arguments) {
  constexpr int kNoDevice = 100;  // From cuda.h, as are the attributes below.
  void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  const auto find = [&](const char* wanted) { return driver != nullptr ? dlsym(driver, wanted) : nullptr; };
  const auto start = reinterpret_cast<int (*)(unsigned)>(find("cuInit"));
  const auto function = reinterpret_cast<int (*)(Arguments...)>(find(name));
  if (start == nullptr || function == nullptr) {
    return Unavailable("there is no NVIDIA driver: libcuda.so.1 cannot be loaded", "install one");
  }
  int status = start(0);
  if (status == 0) status = function(arguments...);
  if (status == 0) return {};
  if (status == kNoDevice) return Unavailable("NVIDIA's driver finds no GPU", "check CUDA_VISIBLE_DEVICES");
  return Unavailable(absl::StrCat("NVIDIA's driver failed with its error ", status), "see what nvidia-smi says");
}

}  // namespace

Checked<Device> DescribeGpu(Device device) {
  constexpr int kMultiprocessors = 16;
  constexpr int kMajor = 75;
  constexpr int kMinor = 76;
  constexpr int kSharedBytesOnRequest = 97;
  int gpu = 0;
  FGC_TRY(CallDriver("cuDeviceGet", &gpu, 0));
  std::map<int, int> attributes{{kMultiprocessors, 0}, {kMajor, 0}, {kMinor, 0}, {kSharedBytesOnRequest, 0}};
  for (auto& [which, value] : attributes) FGC_TRY(CallDriver("cuDeviceGetAttribute", &value, which, gpu));
  device.multiprocessors = attributes[kMultiprocessors];
  device.shared_bytes = std::min<int64_t>(device.shared_bytes, attributes[kSharedBytesOnRequest]);
  device.architectures = {10 * attributes[kMajor] + attributes[kMinor]};
  return device;
}

// The simulator has as many as are wanted, unless it is told otherwise.
Checked<int64_t> CountGpus(const Device& device) {
  int count = INT_MAX;
  if (!device.simulated) {
    FGC_TRY(CallDriver("cuDeviceGetCount", &count));
  } else if (const char* given = std::getenv("FGC_SIM_GPUS"); given != nullptr && !absl::SimpleAtoi(given, &count)) {
    count = 0;
  }
  return count;
}

Checked<native::Toolchain> FindToolchain(const std::string& compiler, const Device& device) {
  if (device.simulated) return SimulatorToolchain(compiler);
  const char* variable = std::getenv("CUDACXX");
  const std::string wanted = variable != nullptr ? variable : "";
  native::CompilerSetup setup{
      .help = "install CUDA 12.1 or later and put its nvcc on the PATH or in $CUDACXX, or use --engine cuda-sim"};
  setup.command = native::FindCommand(wanted, {"nvcc", "/usr/local/cuda/bin/nvcc"});
  if (setup.command.empty()) {
    return Diagnostic{
        Code::kCompilerUnavailable,
        absl::StrCat("compiling CUDA needs `", wanted.empty() ? "nvcc" : wanted, "`, which was not found")}
        .Help(setup.help);
  }
  setup.c_flags = {"-Xcompiler=" + absl::StrJoin(native::kLanguageFlags, ",")};
  setup.cuda_flags = FGC_TRY(ArchitectureFlags(setup, device));
  setup.cuda_flags.insert(setup.cuda_flags.end(),
                          {"-std=c++17", "-w", "-Xcompiler=-fPIC", std::string(native::kNoFusionOnDevice)});
  setup.is_nvcc = true;
  return native::Toolchain(std::move(setup));
}

}  // namespace fgc::cuda
