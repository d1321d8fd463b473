// The device mesh, and how a tensor is sharded over it.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/ir/module.h"

namespace fgc {

// Axes of a Mesh, by number. Where several split one axis of a tensor, the major one comes first.
using MeshAxes = Ints;

// The devices as a grid, with one mesh axis for each prime factor of their count: 24 devices are a 3 x 2 x 2 x 2 mesh.
// Ranks number the grid in row-major order. Each of MindSpore's device matrices is a grouping of these mesh axes, so
// the shardings of operators with different matrices can still be compared.
class Mesh {
 public:
  explicit Mesh(int64_t devices);

  int64_t devices() const { return Product(sizes_); }
  int64_t axis_count() const { return std::ssize(sizes_); }
  int64_t size(int64_t mesh_axis) const { return sizes_[mesh_axis]; }
  // How many slices these mesh axes cut a tensor's axis into.
  int64_t Count(const MeshAxes& mesh_axes) const { return Product(Pick(sizes_, mesh_axes)); }
  // The ranks that differ only along these mesh axes, in the form of Collective::group.
  Ints Group(const MeshAxes& mesh_axes) const;
  // Which of those slices a rank holds.
  int64_t Position(int64_t rank, const MeshAxes& mesh_axes) const;

 private:
  int64_t Stride(int64_t mesh_axis) const { return Product(std::span(sizes_).subspan(mesh_axis + 1)); }

  Ints sizes_;
};

// A tensor is replicated along the mesh axes that its sharding does not name.
struct Sharding {
  std::vector<MeshAxes> axes;  // For each axis of the tensor, the mesh axes that split it.
  // Along these, ranks hold partial results: each element is still to be reduced over them, with `combiner`.
  MeshAxes partial;
  OpKind combiner = OpKind::kAdd;

  static Sharding Replicated(int rank) { return {std::vector<MeshAxes>(rank)}; }

  bool is_split() const;
  bool Splits(int64_t mesh_axis) const;
  // The same sharding once the partial results have been reduced.
  Sharding Reduced() const { return {axes}; }
  // How many slices each axis of the tensor has.
  Ints Slices(const Mesh& mesh) const;
  // The shape of one rank's shard.
  Shape Local(Shape shape, const Mesh& mesh) const;

  friend auto operator<=>(const Sharding&, const Sharding&) = default;
};

// A dynamic extent counts as 1.
double ByteCount(const Type& type);

// Copies one rank's shard out of a whole tensor.
Tensor SliceFor(const Tensor& whole, const Sharding& sharding, const Mesh& mesh, int64_t rank);
// Copies one rank's shard into a whole tensor.
void PutSlice(const std::byte* part, const Sharding& sharding, const Mesh& mesh, int64_t rank, Tensor& whole);

}  // namespace fgc
