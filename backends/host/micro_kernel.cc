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
  }

  const std::vector<Expr>& arguments() const { return arguments_; }

  // The sums start at zero, stay in registers through the loops, and are stored once at the end.
  loops::Function Write() {
    const int64_t size = std::ssize(tile_.rows) * vectors_;
    sums_.resize(std::clamp<int64_t>(schedule_.sums_in_flight / size, 1, schedule_.unroll));
    for (std::vector<Expr>& set : sums_) {
      while (std::ssize(set) < size) {
        set.push_back(writer_.Variable(loops::Splat(loops::Constant(Tensor::Scalar(unit_.accumulator, 0))), "sum"));
      }
    }
    Sum(tile_.levels, 0, 0);
    const auto place = [&](int64_t i) {
      return loops::LoadVector(loops::Address(tile_.out, tile_.out_stride * (i / vectors_) + i % vectors_ * lanes_),
                               lanes_);
    };
    if (tile_.accumulates.valid()) {
      writer_.If(tile_.accumulates, [&] {
        for (int64_t i = 0; i < size; ++i) writer_.Assign(sums_[0][i], sums_[0][i] + place(i));
      });
    }
    for (int64_t i = 0; i < size; ++i) {
      Expr total = sums_[0][i];
      for (const std::vector<Expr>& set : std::span(sums_).subspan(1)) total = total + set[i];
      writer_.Assign(place(i), total);
    }
    return writer_.Finish();
  }

 private:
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
      AddTerm(lhs_at + k * level.lhs_stride + level.lhs_stride * ahead,
              rhs_at + k * level.rhs_stride + level.rhs_stride * ahead, sums_[ahead % sums_.size()]);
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
      for (int64_t ahead = 0; ahead < schedule_.unroll; ++ahead) step(k, ahead);
    });
    if (has_remainder_) writer_.For(unrolled, level.count, 1, [&](const Expr& k) { step(k, 0); });
  }

  // Each operand is loaded when it is first needed, and the shorter side of the tile is the one kept in registers.
  void AddTerm(const Expr& lhs_at, const Expr& rhs_at, const std::vector<Expr>& sums) {
    const int64_t rows = std::ssize(tile_.rows);
    std::vector<Expr> left(rows);
    std::vector<Expr> right(vectors_);
    for (int64_t i = 0; i < rows * vectors_; ++i) {
      const int64_t row = vectors_ <= rows ? i / vectors_ : i % rows;
      const int64_t vector = vectors_ <= rows ? i % vectors_ : i / rows;
      if (!right[vector].valid()) {
        const int64_t column = vector * lanes_;
        const Expr offset = rhs_at + tile_.panel_stride * (column / unit_.panel_columns) + column % unit_.panel_columns;
        right[vector] = writer_.Let(
            loops::LoadVector(loops::Address(tile_.rhs, offset), std::min(lanes_, tile_.width - column)), "b");
      }
      if (!left[row].valid()) {
        left[row] = writer_.Let(loops::Splat(loops::Load(loops::Address(tile_.rows[row], lhs_at))), "a");
      }
      const Expr& sum = sums[row * vectors_ + vector];
      writer_.Assign(sum, loops::Call(unit_.spelling, sum.type(), {left[row], right[vector], sum}));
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
