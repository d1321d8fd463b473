#include "backends/host/micro_kernel.h"

#include <algorithm>
#include <span>
#include <utility>

namespace fgc::host {
namespace {

using loops::Expr;

class MicroKernel {
 public:
  // Whatever is not built into the function becomes a parameter, so that calls of other sizes can share it.
  MicroKernel(TileCall call, const ContractionSchedule& schedule)
      : tile_(std::move(call)),
        schedule_(schedule),
        unit_(schedule.unit),
        lanes_(unit_.n),
        vectors_(CeilDivide(tile_.width, lanes_)) {
    SumLevel& inner = tile_.levels.back();
    const bool is_short = inner.count.number().value_or(INT64_MAX) <= schedule.longest_built_in_loop;
    has_remainder_ = inner.count.number().value_or(1) % schedule_.unroll != 0;
    for (Expr& row : tile_.rows) Pass(row, "lhs");
    Pass(tile_.rhs, "rhs");
    Pass(tile_.out, "out");
    Pass(tile_.out_stride, "out_stride");
    if (vectors_ * lanes_ > unit_.panel_columns) Pass(tile_.panel_stride, "panel_stride");
    for (SumLevel& level : tile_.levels) {
      const bool innermost = &level == &inner;
      if (!innermost || !is_short) Pass(level.count, "count");
      for (Expr* stride : {&level.lhs_stride, &level.rhs_stride}) {
        if (!innermost || !stride->number()) Pass(*stride, "stride");
      }
    }
    if (tile_.accumulates.valid()) Pass(tile_.accumulates, "accumulates");
    for (Expr& upcoming : tile_.upcoming) Pass(upcoming, "upcoming");
    if (!tile_.upcoming.empty()) Pass(tile_.pace, "pace");
    if (!tile_.scales) return;
    tile_.scales->rows.resize(tile_.rows.size());
    for (Expr& row : tile_.scales->rows) Pass(row, "blocks");
    for (Expr* scales : {&tile_.scales->lhs, &tile_.scales->offsets, &tile_.scales->rhs}) Pass(*scales, "scales");
  }

  const std::vector<Expr>& arguments() const { return arguments_; }

  // The sums start at zero, stay in registers through the loops, and are stored once at the end. Those of scaled blocks
  // are added to `out` after each block instead, because registers cannot hold two tiles.
  loops::Function Write() {
    sums_.resize(std::clamp<int64_t>(schedule_.sums_in_flight / size(), 1, schedule_.unroll));
    for (std::vector<Expr>& set : sums_) {
      while (std::ssize(set) < size()) set.push_back(writer_.Variable(Zeros(unit_.accumulator), "sum"));
    }
    for (int64_t i = 0; tile_.scales && i < size(); ++i) writer_.Assign(Place(i), Zeros(DType::kF32));
    Sum(tile_.levels, 0, 0);
    if (tile_.scales) return writer_.Finish();
    if (tile_.accumulates.valid()) {
      writer_.If(tile_.accumulates, [&] {
        for (int64_t i = 0; i < size(); ++i) writer_.Assign(sums_[0][i], sums_[0][i] + Place(i));
      });
    }
    for (int64_t i = 0; i < size(); ++i) writer_.Assign(Place(i), Total(i));
    return writer_.Finish();
  }

 private:
  int64_t size() const { return std::ssize(tile_.rows) * vectors_; }
  static Expr Zeros(DType dtype) { return loops::Splat(loops::Zero(dtype)); }
  Expr Place(int64_t i) const {
    return loops::LoadVector(loops::Address(tile_.out, tile_.out_stride * (i / vectors_) + i % vectors_ * lanes_),
                             lanes_);
  }
  Expr Total(int64_t i) const {
    Expr total = sums_[0][i];
    for (const std::vector<Expr>& set : std::span(sums_).subspan(1)) total = total + set[i];
    return total;
  }

  // Turns one of the caller's expressions into a parameter.
  void Pass(Expr& value, std::string_view hint) {
    arguments_.push_back(value);
    value = writer_.Parameter(value.type(), hint);
  }

  // Writes the loops of the sum. The innermost is unrolled, with a second loop for any steps that are left over.
  void Sum(std::span<const SumLevel> levels, const Expr& lhs_at, const Expr& rhs_at) {
    const SumLevel& level = levels[0];
    if (levels.size() > 1) {
      return writer_.For(0, level.count, 1, [&](const Expr& k) {
        const Expr lhs_next = writer_.Let(lhs_at + k * level.lhs_stride, "at");
        Sum(levels.subspan(1), lhs_next, writer_.Let(rhs_at + k * level.rhs_stride, "at"));
      });
    }
    const auto step = [&](const Expr& k, int64_t ahead) {
      const Expr lhs = lhs_at + k * level.lhs_stride;
      const Expr rhs = rhs_at + k * level.rhs_stride + level.rhs_stride * ahead;
      const std::vector<Expr>& sums = sums_[ahead % sums_.size()];
      if (!tile_.scales || !tile_.scales->has_nibbles) return AddTerm(lhs + level.lhs_stride * ahead, rhs, sums);
      AddTerm(lhs + ahead * unit_.k, rhs, sums, "fgc_low_nibbles");
      AddTerm(lhs + (schedule_.unroll + ahead) * unit_.k, rhs, sums, "fgc_high_nibbles");
    };
    const Expr unrolled =
        has_remainder_ ? writer_.Let(level.count / schedule_.unroll * schedule_.unroll, "end") : level.count;
    writer_.For(0, unrolled, schedule_.unroll, [&](const Expr& k) {
      for (const Expr& upcoming : tile_.upcoming) {
        for (int64_t line = 0; line < schedule_.prefetched_lines; ++line) {
          writer_.Do("fgc_prefetch", {loops::Address(upcoming, line * (kCacheLineBytes / ByteSize(unit_.rhs)))});
        }
        writer_.Assign(upcoming, loops::Address(upcoming, tile_.pace));
      }
      const Expr block = tile_.scales ? writer_.Let(k / schedule_.unroll, "block") : Expr();
      if (tile_.scales) StartBlock(block);
      for (int64_t ahead = 0; ahead < schedule_.unroll; ++ahead) step(k, ahead);
      if (tile_.scales) FinishBlock(block);
    });
    if (has_remainder_) writer_.For(unrolled, level.count, 1, [&](const Expr& k) { step(k, 0); });
  }

  void StartBlock(const Expr& block) {
    for (int64_t row = 0; row < std::ssize(tile_.rows); ++row) {
      const Expr offset =
          writer_.Let(loops::Load(loops::Address(tile_.scales->offsets, tile_.scales->rows[row] + block)));
      for (int64_t i = row * vectors_; i < (row + 1) * vectors_; ++i) {
        for (size_t set = 0; set < sums_.size(); ++set) {
          writer_.Assign(sums_[set][i], set == 0 ? offset : Zeros(DType::kI32));
        }
      }
    }
  }

  void FinishBlock(const Expr& block) {
    const TileScales& scales = *tile_.scales;
    std::vector<Expr> columns;
    for (int64_t column = 0; column < vectors_ * lanes_; column += lanes_) {
      const Expr at = block * unit_.panel_columns +
                      (column / unit_.panel_columns * scales.panel_stride + column % unit_.panel_columns);
      if (!tile_.upcoming.empty() && column % unit_.panel_columns == 0) {
        writer_.Do("fgc_prefetch", {loops::Address(scales.rhs, at + CeilDivide(tile_.width, unit_.panel_columns) *
                                                                        scales.panel_stride)});
      }
      columns.push_back(
          writer_.Let(loops::Cast(loops::LoadVector(loops::Address(scales.rhs, at), lanes_), DType::kF32)));
    }
    for (int64_t row = 0; row < std::ssize(tile_.rows); ++row) {
      const Expr scale = writer_.Let(loops::Splat(loops::Load(loops::Address(scales.lhs, scales.rows[row] + block))));
      for (int64_t i = row * vectors_; i < (row + 1) * vectors_; ++i) {
        writer_.Assign(Place(i),
                       loops::MultiplyAdd(loops::Cast(Total(i), DType::kF32) * scale, columns[i % vectors_], Place(i)));
      }
    }
  }

  // A unit that takes several terms at once gets them as one word.
  Expr AsWords(const Expr& pointer) const { return unit_.k > 1 ? loops::PointerTo(pointer, DType::kI32) : pointer; }

  Expr LoadColumns(const Expr& rhs_at, int64_t column) const {
    const Expr offset =
        rhs_at + tile_.panel_stride * (column / unit_.panel_columns) + column % unit_.panel_columns * unit_.k;
    const Expr vector =
        loops::LoadVector(AsWords(loops::Address(tile_.rhs, offset)), std::min(lanes_, tile_.width - column));
    return unit_.k > 1 ? vector : loops::Cast(vector, unit_.accumulator);
  }

  // Each operand is loaded when it is first needed, and the shorter side of the tile is the one kept in registers.
  // `unpack`, if given, names a function to apply to the second.
  void AddTerm(const Expr& lhs_at, const Expr& rhs_at, const std::vector<Expr>& sums, const std::string& unpack = "") {
    const int64_t rows = std::ssize(tile_.rows);
    std::vector<Expr> left(rows);
    std::vector<Expr> right(vectors_);
    for (int64_t i = 0; i < size(); ++i) {
      const int64_t row = vectors_ <= rows ? i / vectors_ : i % rows;
      const int64_t vector = vectors_ <= rows ? i % vectors_ : i / rows;
      if (!right[vector].valid()) {
        const Expr loaded = LoadColumns(rhs_at, vector * lanes_);
        right[vector] = writer_.Let(unpack.empty() ? loaded : loops::Call(unpack, loaded.type(), {loaded}), "b");
      }
      if (!left[row].valid()) {
        left[row] = writer_.Let(loops::Splat(loops::Load(AsWords(loops::Address(tile_.rows[row], lhs_at)))), "a");
      }
      const Expr& sum = sums[row * vectors_ + vector];
      std::vector<Expr> operands{left[row], right[vector], sum};
      if (IsUnsigned(unit_.rhs)) std::swap(operands[0], operands[1]);  // The unsigned bytes come first.
      writer_.Assign(sum, loops::Call(unit_.spelling, sum.type(), operands));
    }
  }

  TileCall tile_;
  const ContractionSchedule& schedule_;
  const MatrixUnit& unit_;
  int64_t lanes_;
  int64_t vectors_;
  bool has_remainder_;

  loops::Writer writer_;
  std::vector<Expr> arguments_;
  std::vector<std::vector<Expr>> sums_;
};

}  // namespace

void EmitTileCall(const TileCall& call, const ContractionSchedule& schedule, FunctionPool& functions,
                  loops::Writer& caller) {
  MicroKernel kernel(call, schedule);
  caller.Do(functions.Add("tile", kernel.Write()), kernel.arguments());
}

}  // namespace fgc::host
