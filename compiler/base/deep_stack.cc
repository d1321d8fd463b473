#include "compiler/base/deep_stack.h"

#include <pthread.h>

#include <cstddef>

namespace fgc {

void RunOnDeepStack(absl::FunctionRef<void()> work) {
  constexpr size_t kStackBytes = size_t{1} << 30;
  const auto start = [](void* argument) -> void* {
    (*static_cast<absl::FunctionRef<void()>*>(argument))();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_t thread{};
  if (pthread_create(&thread, &attributes, start, &work) == 0) {
    pthread_join(thread, nullptr);
  } else {
    work();  // Address space is rationed here; ordinary models fit the ordinary stack.
  }
  pthread_attr_destroy(&attributes);
}

}  // namespace fgc
