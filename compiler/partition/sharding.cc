#include "compiler/partition/sharding.h"

#include <algorithm>
#include <cstring>

namespace fgc {
namespace {

// Visits each run of bytes of a rank's part: where it lies in the part and in the whole, and its length.
void ForRuns(const Tensor& whole, const Sharding& layout, const Mesh& mesh, int64_t rank,
             absl::FunctionRef<void(int64_t, int64_t, int64_t)> visit) {
  const Ints& extents = whole.shape();
  const Ints local = *StaticExtents(layout.Local(ToShape(extents), mesh));
  int last = whole.rank() - 1;
  while (last > 0 && local[last] == extents[last]) --last;
  const int64_t run = Product(std::span(local).subspan(std::max(last, 0))) * ByteSize(whole.dtype());
  for (int64_t turn = 0; run > 0 && turn < Product(std::span(local).first(std::max(last, 0))); ++turn) {
    int64_t offset = 0;
    for (int64_t axis = last, rest = turn; axis >= 0; --axis) {
      const int64_t within = axis == last ? 0 : std::exchange(rest, rest / local[axis]) % local[axis];
      offset += (mesh.Position(rank, layout.axes[axis]) * local[axis] + within) *
                Product(std::span(extents).subspan(axis + 1));
    }
    visit(turn * run, offset * ByteSize(whole.dtype()), run);
  }
}

}  // namespace

Mesh::Mesh(int64_t devices) {
  for (int64_t prime = 2; devices > 1; ++prime) {
    for (; devices % prime == 0; devices /= prime) bases_.insert(bases_.begin(), prime);
  }
}

Ints Mesh::Group(const Ints& digits) const {
  Ints group;
  for (const int64_t digit : digits) {
    if (!group.empty() && group.back() == base(digit) * Stride(digit)) {
      group.end()[-2] *= base(digit);
      group.back() = Stride(digit);
    } else {
      group.insert(group.end(), {base(digit), Stride(digit)});
    }
  }
  return group;
}

int64_t Mesh::Position(int64_t rank, const Ints& digits) const {
  int64_t position = 0;
  for (const int64_t digit : digits) position = position * base(digit) + rank / Stride(digit) % base(digit);
  return position;
}

bool Sharding::is_split() const { return !std::ranges::all_of(axes, &Ints::empty); }

bool Sharding::Splits(int64_t digit) const {
  return std::ranges::any_of(axes, [&](const Ints& digits) { return std::ranges::count(digits, digit) > 0; });
}

Ints Sharding::Slices(const Mesh& mesh) const {
  Ints counts;
  for (const Ints& digits : axes) counts.push_back(mesh.Count(digits));
  return counts;
}

Shape Sharding::Local(Shape shape, const Mesh& mesh) const {
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (!axes[axis].empty()) shape[axis] = shape[axis].size / mesh.Count(axes[axis]);
  }
  return shape;
}

double ByteCount(const Type& type) {
  double bytes = ByteSize(type.dtype);
  for (const Dim dim : type.shape) bytes *= dim.is_static() ? static_cast<double>(dim.size) : 1;
  return bytes;
}

Tensor SliceFor(const Tensor& whole, const Sharding& layout, const Mesh& mesh, int64_t rank) {
  Tensor part = Tensor::Zeros(whole.dtype(), *StaticExtents(layout.Local(ToShape(whole.shape()), mesh)));
  ForRuns(whole, layout, mesh, rank, [&](int64_t here, int64_t there, int64_t bytes) {
    std::memcpy(part.mutable_data() + here, whole.data() + there, bytes);
  });
  return part;
}

void PutSlice(const std::byte* part, const Sharding& layout, const Mesh& mesh, int64_t rank, Tensor& whole) {
  ForRuns(whole, layout, mesh, rank, [&](int64_t here, int64_t there, int64_t bytes) {
    std::memcpy(whole.mutable_data() + there, part + here, bytes);
  });
}

}  // namespace fgc
