#include "backends/ranks/launch.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "compiler/base/process.h"

namespace fgc::ranks {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kLibrary = "libmpi.so.40";

std::optional<int64_t> NumberIn(const char* variable) {
  const char* text = std::getenv(variable);
  int64_t number = 0;
  return text != nullptr && absl::SimpleAtoi(text, &number) ? std::optional(number) : std::nullopt;
}

// Zero, if there is none.
int ParentOf(int process) {
  constexpr std::string_view kField = "PPid:";
  std::ifstream status(absl::StrCat("/proc/", process, "/status"));
  int parent = 0;
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(kField) && absl::SimpleAtoi(line.substr(kField.size()), &parent)) return parent;
  }
  return 0;
}

// Open MPI's launcher, or its daemon on this machine. Scripts may lie between it and this process.
std::optional<fs::path> LaunchingProgram() {
  constexpr auto kNames = std::to_array<std::string_view>({"mpirun", "orterun", "orted", "prterun", "prte", "prted"});
  for (int process = getppid(); process > 0; process = ParentOf(process)) {
    std::error_code hidden;
    fs::path program = fs::read_symlink(absl::StrCat("/proc/", process, "/exe"), hidden);
    if (std::ranges::count(kNames, program.stem().string()) > 0) return program;
  }
  return std::nullopt;
}

void AddLibrariesBeside(const fs::path& program, std::vector<std::string>& paths) {
  utsname system{};
  uname(&system);
  for (const std::string& folder :
       {std::string("lib"), std::string("lib64"), absl::StrCat("lib/", system.machine, "-linux-gnu")}) {
    paths.push_back(program.parent_path().parent_path() / folder / kLibrary);
  }
}

}  // namespace

std::optional<Launch> FindLaunch() {
  // mpirun comes first, since within a Slurm job its ranks inherit the variables of the step that holds its daemons.
  if (const std::optional<int64_t> size = NumberIn("OMPI_COMM_WORLD_SIZE")) {
    return Launch{"mpirun", NumberIn("OMPI_COMM_WORLD_RANK").value_or(0), size, true};
  }
  const std::optional<int64_t> tasks_of_step = NumberIn("SLURM_STEP_NUM_TASKS");
  const char* launcher = NumberIn("SLURM_PROCID") ? "srun" : "the launcher";
  if (const std::optional<int64_t> rank = NumberIn("PMIX_RANK")) {
    return Launch{launcher, *rank, tasks_of_step ? tasks_of_step : NumberIn("SLURM_NTASKS"), true};
  }
  if (const std::optional<int64_t> size = NumberIn("PMI_SIZE")) {
    return Launch{launcher, NumberIn("PMI_RANK").value_or(0), size};
  }
  // SLURM_NTASKS alone is no sign: a batch script has it too, and runs once.
  if (tasks_of_step) return Launch{launcher, NumberIn("SLURM_PROCID").value_or(0), tasks_of_step};
  return std::nullopt;
}

std::vector<std::string> MpiLibraryPaths() {
  std::vector<std::string> paths;
  if (const std::optional<fs::path> launcher = LaunchingProgram()) AddLibrariesBeside(*launcher, paths);
  paths.emplace_back(kLibrary);
  for (const std::string& program : FindPrograms("mpirun")) {
    std::error_code missing;
    const fs::path launcher = fs::canonical(program, missing);
    if (!missing) AddLibrariesBeside(launcher, paths);
  }
  return paths;
}

}  // namespace fgc::ranks
