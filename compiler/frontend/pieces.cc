#include "compiler/frontend/pieces.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/base/file.h"

namespace fgc {

Tensor Pieces::Rows(int64_t first, int64_t count) const {
  Ints extents = shape;
  extents[0] = count;
  Tensor rows = Tensor::Zeros(dtype, std::move(extents));
  const int64_t start = first * Product(std::span(shape).subspan(1)) * ByteSize(dtype);
  for (int64_t offset = 0; const Tensor& part : parts) {
    const int64_t from = std::max(start, offset);
    const int64_t to = std::min(start + rows.byte_size(), offset + part.byte_size());
    if (from < to) std::copy_n(part.data() + (from - offset), to - from, rows.mutable_data() + (from - start));
    offset += part.byte_size();
  }
  return rows;
}

Checked<Tensor> Pieces::Join() const {
  if (parts.size() == 1) return Tensor::View(dtype, shape, parts[0].data(), std::make_shared<const Tensor>(parts[0]));
  const Tensor type = Tensor::Elided(dtype, shape);
  if (type.byte_size() > MemoryLimit()) {
    return Diagnostic{Code::kLimitExceeded, absl::StrCat("a weight of ", type.TypeText(), " does not fit in memory")}
        .Help("`fgc train` and `fgc eval` can keep it on parameter servers, with --servers and --on-server");
  }
  std::vector<std::string_view> bytes;
  for (const Tensor& part : parts) bytes.push_back(part.bytes());
  const File whole = FGC_TRY(MappedFile::InMemory(bytes));
  return Tensor::View(dtype, shape, whole->bytes().data(), whole);
}

}  // namespace fgc
