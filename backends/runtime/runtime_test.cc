// The team of threads, under a program that is written by hand so that it can watch them.
#include <cstdlib>
#include <memory>
#include <thread>
#include <vector>

#include "backends/runtime/contention.h"
#include "backends/runtime/fgc_runtime.h"
#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"

namespace fgc {
namespace {

// Reviews a team every 16 ms, on a machine where other work holds some cores and the threads share the rest.
class Simulation {
 public:
  explicit Simulation(int64_t cores) : cores_(cores), threads_(cores) {}

  // Gives the part of the time in which there were more threads than free cores.
  double Run(int64_t free_cores, int reviews) {
    int crowded = 0;
    for (int i = 0; i < reviews; ++i) {
      const double shortage = threads_ > free_cores ? static_cast<double>(threads_ - free_cores) / 2 : 0;
      crowded += shortage > 0 ? 1 : 0;
      now_ += 16'000'000;
      threads_ = fgc_review_contention(&contention_, threads_, cores_, shortage, now_);
    }
    return static_cast<double>(crowded) / reviews;
  }

  int64_t threads() const { return threads_; }

 private:
  int64_t cores_;
  int64_t threads_;
  int64_t now_ = 1'000'000'000;
  FgcContention contention_{};
};

TEST_CASE("a passing burst takes no thread away") {
  Simulation machine(8);
  for (int burst = 0; burst < 10; ++burst) {
    machine.Run(1, 1);
    machine.Run(8, 1);
    CHECK(machine.threads() == 8);
  }
}

TEST_CASE("a team shrinks to the free cores, seldom tries for more, and grows back when they are free") {
  const auto [cores, free_cores] = GENERATE(table<int64_t, int64_t>({{2, 1}, {16, 15}, {64, 16}}));
  CAPTURE(cores, free_cores);
  Simulation machine(cores);
  machine.Run(free_cores, 20);
  CHECK(machine.Run(free_cores, 5000) < 0.1);
  CHECK(machine.threads() >= free_cores / 2);
  machine.Run(cores, 150);
  CHECK(machine.threads() == cores);
}

TEST_CASE("a thread that is itself short of a core never tries for more") {
  Simulation machine(4);
  machine.Run(0, 10);
  for (int review = 0; review < 1000; ++review) {
    machine.Run(0, 1);
    REQUIRE(machine.threads() == 1);
  }
}

constexpr int64_t kCells = 60;

// Each iteration adds one to every cell twice: in equal ranges, and then by work stealing.
struct Work {
  int64_t most_iterations = 0;
  bool ends_when_alone = false;
  bool is_scalar = false;  // Then it has no kernel and no barrier.
  std::vector<int64_t> cells = std::vector<int64_t>(kCells);
  int64_t iterations = 0;
  int64_t first_count = 0;
  int64_t last_count = 0;

  bool IsRight() const { return cells == std::vector<int64_t>(kCells, 2 * iterations); }
};

int Entry(FgcThread* thread, FgcFrame* /*frame*/, int64_t* arguments, int64_t* /*results*/) {
  Work& work = *reinterpret_cast<Work*>(arguments[0]);  // NOLINT(performance-no-int-to-ptr)
  const FgcServices& services = *thread->services;
  if (thread->index == 0) work.first_count = thread->count;
  while (work.is_scalar) services.check_in(thread);
  int64_t iterations = 0;
  for (; iterations < work.most_iterations && (!work.ends_when_alone || thread->count > 1); ++iterations) {
    for (int64_t i = kCells * thread->index / thread->count; i < kCells * (thread->index + 1) / thread->count; ++i) {
      ++work.cells[i];
    }
    services.barrier(thread);
    for (int64_t i = services.claim(thread, kCells); i >= 0; i = services.claim(thread, 0)) ++work.cells[i];
    services.barrier(thread);
  }
  if (thread->index != 0) return 0;
  work.iterations = iterations;
  work.last_count = thread->count;
  return 0;
}

constexpr FgcProgram kProgram{
    .abi_version = FGC_ABI_VERSION, .slots = 1, .threaded = 1, .stack_bytes = 1 << 20, .entry = Entry};

using Instance = std::unique_ptr<FgcInstance, decltype(&fgc_destroy)>;

Instance Create(const FgcOptions& options, bool is_exact) {
  setenv("FGC_EXACT_THREADS", is_exact ? "1" : "0", 1);
  return {fgc_create(&kProgram, nullptr, &options), fgc_destroy};
}

int Call(const Instance& instance, Work& work) {
  int64_t argument = reinterpret_cast<intptr_t>(&work);
  return fgc_call(instance.get(), &argument);
}

TEST_CASE("threads outnumber the cores only if a test asks for that") {
  const int64_t cores = fgc_available_threads();
  for (const bool is_exact : {false, true}) {
    Work work{.most_iterations = 10};
    CHECK(Call(Create({.threads = cores + 3}, is_exact), work) == 0);
    CHECK(work.first_count == (is_exact ? cores + 3 : cores));
    CHECK(work.IsRight());
  }
}

TEST_CASE("workers leave in the middle of a call when the machine is crowded, and no work is lost") {
  if (fgc_available_threads() < 2) SKIP("there is one core");
  const Instance instance = Create({.threads = 2}, false);
  std::vector<std::jthread> rivals;
  for (unsigned i = 0; i < 2 * std::thread::hardware_concurrency(); ++i) {
    rivals.emplace_back([](const std::stop_token& stop) {
      while (!stop.stop_requested()) continue;
    });
  }
  Work work{.most_iterations = 100'000'000, .ends_when_alone = true};
  CHECK(Call(instance, work) == 0);
  CHECK(work.first_count == 2);
  CHECK(work.last_count == 1);
  CHECK(work.IsRight());
  Work next{.most_iterations = 10};
  CHECK(Call(instance, next) == 0);
  CHECK(next.IsRight());
}

TEST_CASE("an endless call can be stopped, and every thread is back for the next") {
  const int64_t threads = GENERATE(1, 2, 5);
  const bool is_scalar = GENERATE(false, true);
  CAPTURE(threads, is_scalar);
  bool stops = false;
  const auto should_stop = [](void* context) { return *static_cast<bool*>(context) ? 1 : 0; };
  const Instance instance = Create({.threads = threads, .context = &stops, .should_stop = should_stop}, true);
  for (int turn = 0; turn < 2; ++turn) {
    stops = true;
    Work endless{.most_iterations = INT64_MAX, .is_scalar = is_scalar};
    CHECK(Call(instance, endless) == FGC_STOPPED);
    stops = false;
    Work brief{.most_iterations = 10};
    CHECK(Call(instance, brief) == 0);
    CHECK(brief.last_count == threads);
    CHECK(brief.IsRight());
  }
}

}  // namespace
}  // namespace fgc
