#include "backends/cuda/toolkit.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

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

// Machine code for each architecture, and PTX for the newest, which the driver can compile for any later GPU.
std::vector<std::string> ArchitectureFlags(const Device& device) {
  std::vector<std::string> flags;
  for (const int number : device.architectures) {
    flags.push_back(absl::StrCat("-gencode=arch=compute_", number, ",code=sm_", number));
  }
  flags.push_back(absl::StrCat("-gencode=arch=compute_", device.architectures.back(), ",code=compute_",
                               device.architectures.back()));
  return flags;
}

}  // namespace

Checked<Device> DescribeGpu(Device device) {
  // From the driver's cuda.h.
  constexpr int kNoDevice = 100;
  constexpr int kMultiprocessors = 16;
  constexpr int kMajor = 75;
  constexpr int kMinor = 76;
  constexpr int kSharedBytesOnRequest = 97;
  void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  const auto find = [&](const char* name) { return driver != nullptr ? dlsym(driver, name) : nullptr; };
  const auto start = reinterpret_cast<int (*)(unsigned)>(find("cuInit"));
  const auto get = reinterpret_cast<int (*)(int*, int)>(find("cuDeviceGet"));
  const auto ask = reinterpret_cast<int (*)(int*, int, int)>(find("cuDeviceGetAttribute"));
  if (start == nullptr || get == nullptr || ask == nullptr) {
    return Unavailable("there is no NVIDIA driver: libcuda.so.1 cannot be loaded", "install one");
  }
  int gpu = 0;
  int status = start(0);
  if (status == 0) status = get(&gpu, 0);
  const auto attribute = [&](int which) {
    int value = 0;
    if (status == 0) status = ask(&value, which, gpu);
    return value;
  };
  device.multiprocessors = attribute(kMultiprocessors);
  device.shared_bytes = std::min<int64_t>(device.shared_bytes, attribute(kSharedBytesOnRequest));
  device.architectures = {10 * attribute(kMajor) + attribute(kMinor)};
  if (status == kNoDevice) return Unavailable("NVIDIA's driver finds no GPU", "check CUDA_VISIBLE_DEVICES");
  if (status != 0) {
    return Unavailable(absl::StrCat("NVIDIA's driver failed with its error ", status), "see what nvidia-smi says");
  }
  return device;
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
  setup.cuda_flags = ArchitectureFlags(device);
  setup.cuda_flags.insert(setup.cuda_flags.end(),
                          {"-std=c++17", "-w", "-Xcompiler=-fPIC", std::string(native::kNoFusionOnDevice)});
  setup.is_nvcc = true;
  return native::Toolchain(std::move(setup));
}

}  // namespace fgc::cuda
