#include "tools/train/plot.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"

namespace fgc::train {
namespace {

using Points = std::vector<Curves::Point>;

// The edges of the plotted area, in a picture of 720 by 400.
constexpr double kLeft = 64;
constexpr double kRight = 700;
constexpr double kTop = 36;
constexpr double kBottom = 352;

// Means of neighbours, so that a long run is no larger or noisier than a short one.
Points Thinned(const Points& points) {
  constexpr size_t kMostPoints = 600;
  const size_t run = points.size() / kMostPoints + 1;
  Points thinned;
  for (size_t first = 0; first < points.size(); first += run) {
    const size_t count = std::min(run, points.size() - first);
    Curves::Point& mean = thinned.emplace_back();
    for (size_t i = first; i < first + count; ++i) {
      mean.step += points[i].step / static_cast<double>(count);
      mean.loss += points[i].loss / static_cast<double>(count);
    }
  }
  return thinned;
}

// From a round number to a round number, and from zero if it can.
struct Axis {
  double least = 0;
  double most = 0;
  double tick = 1;

  void Cover(double value) {
    least = std::min(least, value);
    most = std::max(most, value);
  }
  void Round(double least_tick) {
    const double rough = std::max((most - least) / 6, least_tick);
    const double power = std::pow(10, std::floor(std::log10(rough)));
    for (const double multiple : {1, 2, 5, 10}) {
      tick = power * multiple;
      if (rough <= tick) break;
    }
    least = std::floor(least / tick) * tick;
    most = std::max(std::ceil(most / tick) * tick, least + tick);
  }
  int ticks() const { return static_cast<int>(std::lround((most - least) / tick)); }
  double Share(double value) const { return (value - least) / (most - least); }
};

}  // namespace

std::string DrawSvg(Curves curves) {
  Axis steps;
  Axis losses;
  for (Points* points : {&curves.training, &curves.validation}) {
    std::erase_if(*points, [](const Curves::Point& point) { return !std::isfinite(point.step + point.loss); });
    *points = Thinned(*points);
    for (const auto& [step, loss] : *points) {
      steps.Cover(step);
      losses.Cover(loss);
    }
  }
  steps.Round(1);
  losses.Round(1e-30);
  const auto x = [&](double step) { return std::lerp(kLeft, kRight, steps.Share(step)); };
  const auto y = [&](double loss) { return std::lerp(kBottom, kTop, losses.Share(loss)); };

  std::string svg =
      R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 400" font-family="sans-serif" font-size="12">)"
      "\n<rect width=\"720\" height=\"400\" fill=\"white\"/>\n";
  const auto text = [&](double left, double top, std::string_view anchor, std::string_view colour,
                        const std::string& words) {
    absl::StrAppendFormat(&svg, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\" fill=\"%s\">%s</text>\n", left, top,
                          anchor, colour, words);
  };
  for (int i = 0; i <= losses.ticks(); ++i) {
    const double loss = losses.least + i * losses.tick;
    absl::StrAppendFormat(&svg, "<path d=\"M%g %.1fH%g\" stroke=\"#ddd\"/>\n", kLeft, y(loss), kRight);
    text(kLeft - 8, y(loss) + 4, "end", "#444", absl::StrFormat("%g", loss));
  }
  for (int i = 0; i <= steps.ticks(); ++i) {
    text(x(i * steps.tick), kBottom + 18, "middle", "#444", absl::StrFormat("%g", i * steps.tick));
  }
  text((kLeft + kRight) / 2, kBottom + 38, "middle", "#444", "step");
  const auto draw = [&](const Points& points, std::string_view colour, double left, const std::string& title) {
    if (points.empty()) return;
    text(left, kTop - 14, "start", colour, title);
    absl::StrAppendFormat(
        &svg, R"(<polyline fill="none" stroke="%s" stroke-width="1.5" stroke-linecap="round" points=")", colour);
    for (const auto& [step, loss] : points) absl::StrAppendFormat(&svg, "%.1f,%.1f ", x(step), y(loss));
    // The last point comes twice, so that a lone one shows.
    absl::StrAppendFormat(&svg, "%.1f,%.1f\"/>\n", x(points.back().step), y(points.back().loss));
  };
  draw(curves.training, "#1f6fb2", kLeft, "training loss");
  draw(curves.validation, "#c8551b", kLeft + 110, "validation loss");
  return svg + "</svg>\n";
}

}  // namespace fgc::train
