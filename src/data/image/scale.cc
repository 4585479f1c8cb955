// Bilinear scaling, with a filter that widens as the image shrinks, so that every pixel counts.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "data/image/image.h"

namespace lamina {
namespace {

// The source's pixels that make one of the result's, along one axis.
struct Taps {
  int64_t first;
  std::vector<float> weights;
};

// For the middle `count` pixels, when `from` become `to`.
std::vector<Taps> TapsFor(int64_t from, const Image::Extent& filled, int64_t to, int64_t count) {
  const double step = filled.size / static_cast<double>(to);
  const double radius = std::max(step, 1.0);
  const auto margin = static_cast<double>(CropMargin(to, count));
  std::vector<Taps> all;
  for (int64_t i = 0; i < count; ++i) {
    const double centre = filled.begin + (margin + static_cast<double>(i) + 0.5) * step - 0.5;
    Taps& taps = all.emplace_back(Taps{std::max<int64_t>(std::ceil(centre - radius), 0), {}});
    const auto last = std::min<int64_t>(std::floor(centre + radius), from - 1);
    for (int64_t at = taps.first; at <= last; ++at) {
      taps.weights.push_back(
          static_cast<float>(1 - std::abs(static_cast<double>(at) - centre) / radius));
    }
    const float sum = std::reduce(taps.weights.begin(), taps.weights.end());
    for (float& weight : taps.weights) weight /= sum;
  }
  return all;
}

template <class Sample>
float Rounded(float value) {
  if constexpr (std::is_floating_point_v<Sample>) return value;
  return static_cast<uint8_t>(std::min(value + 0.5F, 255.0F));  // NOLINT(*-incorrect-roundings)
}

template <class Sample>
void ScaleSamples(const Image& image, const std::vector<Sample>& samples, int64_t height,
                  int64_t width, const Shape& shape, float* planes) {
  const int64_t plane = shape[-2] * shape[-1];
  const bool grey = shape.size() == plane;
  const std::vector<Taps> across = TapsFor(image.width, image.across, width, shape[-1]);
  std::vector<float> line(3 * image.width);
  for (const Taps& down : TapsFor(image.height, image.down, height, shape[-2])) {
    std::fill(line.begin(), line.end(), 0.0F);
    const Sample* row = &samples[down.first * line.size()];
    for (const float weight : down.weights) {
#pragma omp simd
      for (size_t i = 0; i < line.size(); ++i) line[i] += weight * static_cast<float>(row[i]);
      row += line.size();
    }
    for (const Taps& taps : across) {
      std::array<float, 3> rgb{};
      const float* pixel = &line[3 * taps.first];
      for (const float weight : taps.weights) {
        for (float& channel : rgb) channel += weight * *pixel++;
      }
      if (grey) rgb[0] = 0.299F * rgb[0] + 0.587F * rgb[1] + 0.114F * rgb[2];
      for (int c = 0; c < (grey ? 1 : 3); ++c) planes[c * plane] = Rounded<Sample>(rgb[c]);
      ++planes;
    }
  }
}

}  // namespace

std::vector<float> ScaleAndCut(const Image& image, int64_t height, int64_t width,
                               const Shape& shape) {
  std::vector<float> planes(shape.size());
  image.traits.deep ? ScaleSamples(image, image.deep_pixels, height, width, shape, planes.data())
                    : ScaleSamples(image, image.pixels, height, width, shape, planes.data());
  return planes;
}

}  // namespace lamina
