#include "compiler/partition/sharding.h"

#include <algorithm>
#include <cstring>

namespace fgc {
namespace {

// Visits each contiguous run of bytes of a rank's shard, with its offset in the shard, its offset in the whole tensor,
// and its length.
void ForRuns(const Tensor& whole, const Sharding& sharding, const Mesh& mesh, int64_t rank,
             absl::FunctionRef<void(int64_t, int64_t, int64_t)> visit) {
  const Ints& extents = whole.shape();
  const Ints local = *StaticExtents(sharding.Local(ToShape(extents), mesh));
  int last = whole.rank() - 1;
  while (last > 0 && local[last] == extents[last]) --last;
  const int64_t run = Product(std::span(local).subspan(std::max(last, 0))) * ByteSize(whole.dtype());
  for (int64_t row = 0; run > 0 && row < Product(std::span(local).first(std::max(last, 0))); ++row) {
    int64_t offset = 0;
    for (int64_t axis = last, rest = row; axis >= 0; --axis) {
      const int64_t within = axis == last ? 0 : std::exchange(rest, rest / local[axis]) % local[axis];
      offset += (mesh.Position(rank, sharding.axes[axis]) * local[axis] + within) *
                Product(std::span(extents).subspan(axis + 1));
    }
    visit(row * run, offset * ByteSize(whole.dtype()), run);
  }
}

}  // namespace

Mesh::Mesh(int64_t devices) {
  for (int64_t prime = 2; devices > 1; ++prime) {
    for (; devices % prime == 0; devices /= prime) sizes_.insert(sizes_.begin(), prime);
  }
}

// Neighbouring mesh axes are merged, so that equal groups are spelt alike.
Ints Mesh::Group(const MeshAxes& mesh_axes) const {
  Ints group;
  for (const int64_t mesh_axis : mesh_axes) {
    if (!group.empty() && group.back() == size(mesh_axis) * Stride(mesh_axis)) {
      group.end()[-2] *= size(mesh_axis);
      group.back() = Stride(mesh_axis);
    } else {
      group.insert(group.end(), {size(mesh_axis), Stride(mesh_axis)});
    }
  }
  return group;
}

int64_t Mesh::Position(int64_t rank, const MeshAxes& mesh_axes) const {
  int64_t position = 0;
  for (const int64_t mesh_axis : mesh_axes) {
    position = position * size(mesh_axis) + rank / Stride(mesh_axis) % size(mesh_axis);
  }
  return position;
}

bool Sharding::is_split() const { return !std::ranges::all_of(axes, &Ints::empty); }

bool Sharding::Splits(int64_t mesh_axis) const {
  return std::ranges::any_of(axes,
                             [&](const MeshAxes& mesh_axes) { return std::ranges::count(mesh_axes, mesh_axis) > 0; });
}

Ints Sharding::Slices(const Mesh& mesh) const {
  Ints counts;
  for (const MeshAxes& mesh_axes : axes) counts.push_back(mesh.Count(mesh_axes));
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

Tensor SliceFor(const Tensor& whole, const Sharding& sharding, const Mesh& mesh, int64_t rank) {
  Tensor part = Tensor::Zeros(whole.dtype(), *StaticExtents(sharding.Local(ToShape(whole.shape()), mesh)));
  ForRuns(whole, sharding, mesh, rank, [&](int64_t here, int64_t there, int64_t bytes) {
    std::memcpy(part.mutable_data() + here, whole.data() + there, bytes);
  });
  return part;
}

void PutSlice(const std::byte* part, const Sharding& sharding, const Mesh& mesh, int64_t rank, Tensor& whole) {
  ForRuns(whole, sharding, mesh, rank, [&](int64_t here, int64_t there, int64_t bytes) {
    std::memcpy(whole.mutable_data() + there, part + here, bytes);
  });
}

}  // namespace fgc
