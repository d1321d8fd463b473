#include "tools/servers/table_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "compiler/base/file.h"

namespace fgc::servers {

// A limit on the process counts all that it has reserved, such as its stacks, whether or not that is in use.
int64_t MemoryOfServer(int64_t servers) {
  rlimit own{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_DATA, &own);
  constexpr int kFieldOfData = 6;
  rlim_t reserved_pages = 0;
  std::ifstream sizes("/proc/self/statm");
  for (int field = 0; field < kFieldOfData; ++field) sizes >> reserved_pages;
  const rlim_t left = own.rlim_cur - std::min<rlim_t>(own.rlim_cur, reserved_pages * getpagesize());
  return static_cast<int64_t>(std::min<rlim_t>(MemoryLimit(), left)) / 2 / servers;
}

std::string DefaultTableFolder() {
  const char* named = std::getenv("TMPDIR");
  return named != nullptr && *named != '\0' ? named : "/var/tmp";
}

Checked<Tensor> AllocateTable(DType dtype, Ints shape, const std::string& folder) {
  const int64_t bytes = std::max<int64_t>(1, Product(shape) * ByteSize(dtype));
  const auto failure = [&]() -> Diagnostic {
    return Diagnostic{folder.empty() ? Code::kLimitExceeded : Code::kUnwritableFile,
                      absl::StrCat("cannot make room for a table of ", bytes, " bytes: ", LastError())}
        .InFile(folder)
        .Help("give --table-dir a folder on a local disk that has the room, or use more servers");
  };
  void* data = nullptr;
  if (folder.empty()) {
    data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  } else {
    std::string path = folder + "/fgc-table-XXXXXX";
    const int descriptor = mkostemp(path.data(), O_CLOEXEC);
    if (descriptor < 0) return failure();
    const absl::Cleanup closer = [descriptor] { close(descriptor); };
    unlink(path.c_str());
    // The blocks are reserved now, since a write to a mapping on a full disk would end the process.
    errno = posix_fallocate(descriptor, 0, bytes);
    if (errno != 0) return failure();
    data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  }
  if (data == MAP_FAILED) return failure();
  if (folder.empty()) madvise(data, bytes, MADV_HUGEPAGE);
  return Tensor::View(dtype, std::move(shape), data,
                      std::shared_ptr<void>(data, [bytes](void* start) { munmap(start, bytes); }));
}

void ExpectRandomAccess(const Tensor& table, bool is_random) {
  madvise(const_cast<std::byte*>(table.data()), table.byte_size(), is_random ? MADV_RANDOM : MADV_NORMAL);
}

}  // namespace fgc::servers
