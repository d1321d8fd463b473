// The linker sends every allocation of the compiler's and the runtime's code through this file, which counts them.
#include <malloc.h>

#include <atomic>
#include <cstddef>
#include <string>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "tools/driver/inputs.h"
#include "tools/driver/instance.h"

namespace {
std::atomic<int> allocations = 0;

void* Counted(void* memory) {
  ++allocations;
  return memory;
}
}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): the linker sets these names.
extern "C" {
void* __real_malloc(size_t bytes);
void* __real__Znwm(size_t bytes);  // operator new
void* __real_calloc(size_t count, size_t bytes);
void* __real_aligned_alloc(size_t alignment, size_t bytes);

void* __wrap_malloc(size_t bytes) { return Counted(__real_malloc(bytes)); }
void* __wrap__Znwm(size_t bytes) { return Counted(__real__Znwm(bytes)); }
void* __wrap_calloc(size_t count, size_t bytes) { return Counted(__real_calloc(count, bytes)); }
void* __wrap_aligned_alloc(size_t alignment, size_t bytes) { return Counted(__real_aligned_alloc(alignment, bytes)); }
}
// NOLINTEND(bugprone-reserved-identifier)

namespace fgc {
namespace {

TEST_CASE("only the first call of a static model allocates") {
  const std::string name = GENERATE("gpt_decoder@2.10", "rnn_early_exit@2.10", "grad_while_weights@2.10");
  const std::string folder = "tests/testdata/models/" + name;
  const std::unique_ptr<ScratchFolder> cache = *ScratchFolder::Create();
  Diagnostics diagnostics;
  Instance instance =
      Instance::Open(folder + "/model.mindir", {.native = {.cache_folder = cache->path()}}, 0, diagnostics).value();
  const std::vector<Tensor> inputs = GatherArguments(instance.inputs(), folder + "/in0.npz", {})->tensors;
  const auto count = [&] {
    allocations = 0;
    const bool ok = instance.Call(inputs).ok();
    return ok ? allocations.load() : -1;
  };
  CAPTURE(name);
  CHECK(count() > 0);
  CHECK(count() == 0);
  CHECK(count() == 0);
}

size_t HeapInUse() {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

TEST_CASE("a million calls leak nothing, with records, growing tensors or a failure in each") {
  struct Case {
    std::string name;
    std::vector<std::string> values;
    bool succeeds = true;
  };
  const Case chosen =
      GENERATE(Case{"closure_chain", {"x=1,2", "n=3"}}, Case{"recursion_returns_growing_tensor", {"n=3"}},
               Case{"raise_in_a_branch", {"x=1,2,3"}, false});
  const std::unique_ptr<ScratchFolder> cache = *ScratchFolder::Create();
  const ModelOptions options{.run = {.threads = 1}, .native = {.cache_folder = cache->path()}};
  Diagnostics diagnostics;
  Instance instance = Instance::Open("tests/filetests/run/" + chosen.name + ".fg", options, 0, diagnostics).value();
  const std::vector<Tensor> inputs = GatherArguments(instance.inputs(), "", chosen.values)->tensors;
  int surprises = 0;
  const auto heap_after = [&](int calls) {
    for (int call = 0; call < calls; ++call) surprises += instance.Call(inputs).ok() != chosen.succeeds;
    return HeapInUse();
  };
  const size_t settled = heap_after(1000);
  const size_t later = heap_after(1'000'000);
  CAPTURE(chosen.name);
  CHECK(surprises == 0);
  CHECK(later <= settled);
}

}  // namespace
}  // namespace fgc
