// The error of narrow weights over time, on a logarithmic scale.

#include "tools/rnnc/report/Page.h"

#include <cmath>

namespace json = llvm::json;

namespace rnnc {

/// The plot's size in pixels, without the labels of its axes.
constexpr double kPlotWidth = 420, kPlotHeight = 180;
/// An error of 0 is drawn as the first, and one that is not finite as the last.
constexpr double kLeastDrawnError = 1e-7, kMostDrawnError = 1e3;

static double getDecades(double error) {
  return std::log10(std::isnan(error)
                        ? kMostDrawnError
                        : std::clamp(error, kLeastDrawnError, kMostDrawnError));
}

/// 1, 2 or 5 times a power of ten, so that an axis gets three to seven marks.
static int64_t chooseTickStep(int64_t length) {
  for (int64_t power = 1;; power *= 10)
    for (const int64_t factor : {1, 2, 5})
      if (length <= 6 * factor * power)
        return factor * power;
}

static std::string toCoordinate(double pixels) {
  return llvm::formatv("{0:F1}", pixels);
}

json::Value drawDrift(ArrayRef<Build> builds) {
  int64_t length = 0;
  double low = getDecades(kMostDrawnError), high = getDecades(0);
  for (const Build &build : builds) {
    if (!build.drift)
      continue;
    for (const Drift::Point &point : build.drift->curve) {
      length = std::max(length, point.end);
      low = std::min(low, std::floor(getDecades(point.typical)));
      high = std::max(high, std::ceil(getDecades(point.largest)));
    }
  }
  if (length == 0)
    return nullptr;
  high = std::max(high, low + 1);
  auto getX = [&](int64_t frame) {
    return toCoordinate(kPlotWidth * static_cast<double>(frame) /
                        static_cast<double>(length));
  };
  auto getY = [&](double decades) {
    return toCoordinate(kPlotHeight * (high - decades) / (high - low));
  };

  json::Array curves, frames, errors;
  for (const Build &build : builds) {
    if (!build.drift || build.drift->curve.empty())
      continue;
    std::string typical, largest;
    for (const Drift::Point &point : build.drift->curve) {
      typical += getX(point.end) + "," + getY(getDecades(point.typical)) + " ";
      largest += getX(point.end) + "," + getY(getDecades(point.largest)) + " ";
    }
    // Hues a golden angle apart stay distinct, however many there are.
    curves.push_back(json::Object{{"title", getTitle(build)},
                                  {"hue", (215 + 137 * curves.size()) % 360},
                                  {"typical", typical},
                                  {"largest", largest}});
  }
  for (int64_t frame = 0; frame <= length; frame += chooseTickStep(length))
    frames.push_back(json::Object{{"at", getX(frame)},
                                  {"label", llvm::formatv("{0:N}", frame)}});
  for (const int64_t decade :
       llvm::seq_inclusive(std::llround(low), std::llround(high)))
    errors.push_back(json::Object{{"at", getY(static_cast<double>(decade))},
                                  {"label", llvm::formatv("1e{0}", decade)}});
  return json::Object{{"curves", std::move(curves)},
                      {"frames", std::move(frames)},
                      {"errors", std::move(errors)}};
}

} // namespace rnnc
