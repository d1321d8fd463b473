// How a tensor lies across devices.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/ir/module.h"

namespace fgc {

// A rank's number, written with one digit for each prime factor of the count of devices. Any device matrix is then a
// grouping of digits, so operators with different matrices can still be compared.
class Mesh {
 public:
  explicit Mesh(int64_t devices);

  int64_t devices() const { return Product(bases_); }
  int64_t digits() const { return std::ssize(bases_); }
  int64_t base(int64_t digit) const { return bases_[digit]; }
  int64_t Count(const Ints& digits) const { return Product(Pick(bases_, digits)); }
  // As Collective::group has them.
  Ints Group(const Ints& digits) const;
  // The number that these digits of a rank make.
  int64_t Position(int64_t rank, const Ints& digits) const;

 private:
  int64_t Stride(int64_t digit) const { return Product(std::span(bases_).subspan(digit + 1)); }

  Ints bases_;
};

struct Sharding {
  std::vector<Ints> axes;  // The digits that split each, the most significant first.
  Ints partial;            // Ranks that differ in these hold parts of each element, which are yet to be combined.
  OpKind combiner = OpKind::kAdd;

  static Sharding Whole(int rank) { return {std::vector<Ints>(rank)}; }

  bool is_split() const;
  bool Splits(int64_t digit) const;
  Sharding Settled() const { return {axes}; }
  Ints Slices(const Mesh& mesh) const;
  Shape Local(Shape shape, const Mesh& mesh) const;

  friend auto operator<=>(const Sharding&, const Sharding&) = default;
};

// An open extent counts as 1.
double ByteCount(const Type& type);

// One rank's part of a tensor, and the inverse, which writes that part into the whole.
Tensor SliceFor(const Tensor& whole, const Sharding& layout, const Mesh& mesh, int64_t rank);
void PutSlice(const std::byte* part, const Sharding& layout, const Mesh& mesh, int64_t rank, Tensor& whole);

}  // namespace fgc
