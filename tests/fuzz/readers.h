// Each way in for a file that fgc did not write, as a function of its bytes.
#pragma once

#include <span>
#include <string_view>

namespace fgc::fuzz {

struct Reader {
  std::string_view name;
  void (*read)(std::string_view bytes);  // It may refuse the bytes, but must not crash or hang.
  bool is_protobuf = false;
};

std::span<const Reader> Readers();

}  // namespace fgc::fuzz
