#include "compiler/schedule/gpu/scheduler.h"

#include <algorithm>

#include "compiler/schedule/barriers.h"
#include "compiler/schedule/gpu/kernel_scheduler.h"
#include "compiler/schedule/gpu/launches.h"

namespace fgc::gpu {
namespace {

class LaunchScheduler {
 public:
  LaunchScheduler(Plan& plan, const Policy& policy, Launch& launch) : plan_(plan), policy_(policy), launch_(launch) {
    for (const PlanStep& step : launch.steps) {
      if (step.kind == PlanStep::Kind::kKernel) kernels_.push_back(&step.kernel);
    }
  }

  // `earlier` counts the classes of the launches before this one.
  void Run(size_t earlier) {
    const std::vector<int>& tuned = policy_.target().device->tuned_ranks;
    launch_.classes.clear();
    for (const Kernel* kernel : kernels_) plan_.schedules[kernel->id] = SizedSchedules{};
    for (Class& found : FindClasses()) {
      const size_t position = earlier + launch_.classes.size();
      if (position < tuned.size() && tuned[position] > 0) found = Schedule(found.size, tuned[position], nullptr);
      launch_.classes.push_back(found.size.bounds);
      for (size_t k = 0; k < kernels_.size(); ++k) {
        std::get<SizedSchedules>(plan_.schedules[kernels_[k]->id]).push_back(std::move(found.schedules[k]));
      }
    }
  }

 private:
  struct Class {
    TrialSize size;
    std::vector<KernelSchedule> schedules;  // One for each kernel.
  };

  // Products that run side by side divide the multiprocessors between them.
  Class Schedule(const TrialSize& size, int rank, const Class* smaller) const {
    const Device& device = *policy_.target().device;
    const auto multiplies = [](const Kernel* kernel) { return kernel->multiplies(); };
    const int64_t sharers = std::max<int64_t>(1, std::ranges::count_if(kernels_, multiplies));
    Class scheduled{size};
    for (const Kernel* kernel : kernels_) {
      int64_t multiprocessors =
          kernel->multiplies() ? std::max<int64_t>(2, device.multiprocessors / sharers) : device.multiprocessors;
      if (launch_.kind == Launch::Kind::kSingleBlock) multiprocessors = 1;
      const KernelSchedule* kept = smaller != nullptr ? &smaller->schedules[scheduled.schedules.size()] : nullptr;
      const Resources resources{multiprocessors, device.shared_bytes,
                                std::ranges::count(device.architectures, Device::kWithWarpgroups) > 0};
      scheduled.schedules.push_back(
          ScheduleKernel(*plan_.stages, *kernel, policy_, {policy_.target(), size, resources, rank, kept}));
    }
    return scheduled;
  }

  // A size starts a class only if it is scheduled otherwise than the smaller one.
  std::vector<Class> FindClasses() const {
    std::vector<Class> classes;
    std::vector<Class> fewer_results;
    for (const std::vector<TrialSize>& sizes : TrialSizes(launch_.sized_by, policy_.guesses().extent)) {
      std::vector<Class> by_terms;
      for (const TrialSize& size : sizes) {
        const Class* smaller = fewer_results.empty() ? nullptr : &fewer_results.front();
        Class next = Schedule(size, 0, by_terms.empty() ? smaller : &by_terms.back());
        if (by_terms.empty() || next.schedules != by_terms.back().schedules) by_terms.push_back(std::move(next));
      }
      if (std::ranges::equal(by_terms, fewer_results, {}, &Class::schedules, &Class::schedules)) continue;
      classes.insert(classes.end(), by_terms.begin(), by_terms.end());
      fewer_results = std::move(by_terms);
    }
    return classes;
  }

  Plan& plan_;
  const Policy& policy_;
  Launch& launch_;
  std::vector<const Kernel*> kernels_;
};

}  // namespace

void ScheduleKernels(Plan& plan, const Policy& policy) {
  size_t classes = 0;
  for (FunctionPlan& function : plan.functions) {
    PlaceBarriers(*plan.stages, function, [](const Kernel& /*kernel*/) { return true; });
    function.launches = PlanLaunches(*plan.stages, function, *policy.target().device);
    for (auto& action : function.launches->actions) {
      Launch* launch = std::get_if<Launch>(&action);
      if (launch == nullptr) continue;
      LaunchScheduler(plan, policy, *launch).Run(classes);
      classes += launch->classes.size();
    }
  }
}

}  // namespace fgc::gpu
