#include "model/predict_masks.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <map>
#include <set>

#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "base/parallel.h"
#include "data/image/faults.h"
#include "data/image/masks.h"
#include "model/input_files.h"

namespace lamina {
namespace {

struct MaskFile {
  std::string image;
  std::filesystem::path mask;
};

// An image in a folder's subfolder has its mask in a subfolder of the same name.
std::vector<MaskFile> NameMasks(const std::vector<std::string>& paths, const LayerProto& input,
                                const std::filesystem::path& folder) {
  namespace fs = std::filesystem;
  std::vector<MaskFile> files;
  std::set<fs::path> images;
  for (const std::string& path : paths) {
    for (const fs::path image : ImagesAt(path, input)) {
      fs::path name = fs::is_directory(path) ? image.lexically_relative(path) : image.filename();
      files.push_back({image, folder / name.replace_extension(".png")});
      images.insert(fs::weakly_canonical(image));
    }
  }
  std::map<fs::path, std::string> taken;
  for (const auto& [image, mask] : files) {
    if (images.contains(fs::weakly_canonical(mask)))
      Fail("a mask would overwrite the image {}; give --masks another folder", mask.string());
    if (const auto [first, is_new] = taken.emplace(mask, image); !is_new)
      Fail("{} and {} would both have the mask {}", first->second, image, mask.string());
  }
  return files;
}

// Where a pixel of the image lies among the scores, along one axis.
struct ScorePosition {
  int64_t before, after;
  float fraction;
  bool is_seen;
};

// `pixels` were scaled to `scaled`, of which the net saw the middle `seen`, and gave `scores`.
std::vector<ScorePosition> PositionsOf(int64_t pixels, int64_t scaled, int64_t seen,
                                       int64_t scores) {
  const auto margin = static_cast<double>(CropMargin(scaled, seen));
  const auto ratio = [](int64_t a, int64_t b) {
    return static_cast<double>(a) / static_cast<double>(b);
  };
  std::vector<ScorePosition> positions;
  for (int64_t i = 0; i < pixels; ++i) {
    const double in_view = ratio((2 * i + 1) * scaled, 2 * pixels) - margin;
    const double at = std::clamp(in_view * ratio(scores, seen) - 0.5, 0.0, ratio(scores - 1, 1));
    const auto before = static_cast<int64_t>(at);
    positions.push_back({before, std::min(before + 1, scores - 1),
                         static_cast<float>(at - std::floor(at)),
                         in_view >= 0 && in_view <= static_cast<double>(seen)});
  }
  return positions;
}

class MaskMaker {
 public:
  MaskMaker(const ModelRunner& model, const LayerProto& input)
      : fit_(At("the model cannot take images",
                [&] { return FitOf(input, model.inputs()[0].row); })),
        scores_(model.outputs()[0].row),
        values_(input.image_conf().mask_value().begin(), input.image_conf().mask_value().end()),
        crop_(input.augment_conf().crop()),
        threshold_(model.kind() == Prediction::Kind::kEachLabel ? 0.5F : 0) {
    if (scores_.rank() != 3) {
      Fail("--masks needs scores of [classes, height, width], and the model's output is {}",
           scores_.ToString());
    }
  }

  const ImageFit& fit() const { return fit_; }
  bool left_pixels_out() const { return left_pixels_out_; }

  std::string Encode(const float* scores, int64_t height, int64_t width) {
    const auto [scaled_height, scaled_width] =
        ScaledSize(fit_, static_cast<double>(height), static_cast<double>(width));
    const auto columns =
        PositionsOf(width, scaled_width, crop_ > 0 ? crop_ : fit_.shape[-1], scores_[2]);
    std::vector<uint16_t> mask;
    for (const ScorePosition& y :
         PositionsOf(height, scaled_height, crop_ > 0 ? crop_ : fit_.shape[-2], scores_[1])) {
      for (const ScorePosition& x : columns) {
        if (!y.is_seen || !x.is_seen) left_pixels_out_ = true;
        const int64_t best = y.is_seen && x.is_seen ? BestClass(scores, y, x) : 0;
        mask.push_back(best < std::ssize(values_) ? values_[best] : best);
      }
    }
    return EncodeMask(mask, width, values_.empty());
  }

 private:
  int64_t BestClass(const float* scores, const ScorePosition& y, const ScorePosition& x) const {
    int64_t best = 0;
    float highest = -HUGE_VALF;
    for (int64_t c = 0; c < scores_[0]; ++c) {
      const auto along = [&](int64_t row) {
        const float* line = scores + (c * scores_[1] + row) * scores_[2];
        return std::lerp(line[x.before], line[x.after], x.fraction);
      };
      const float score = std::lerp(along(y.before), along(y.after), y.fraction);
      if (score > highest) std::tie(best, highest) = std::pair(c, score);
    }
    return scores_[0] > 1 ? best : highest > threshold_ ? 1 : 0;
  }

  ImageFit fit_;
  Shape scores_;
  std::vector<int32_t> values_;
  int64_t crop_;
  float threshold_;  // For a model with one score at each pixel.
  std::atomic<bool> left_pixels_out_ = false;
};

}  // namespace

int64_t PredictMasks(ModelRunner& model, const std::vector<std::string>& paths,
                     const std::filesystem::path& folder) {
  if (model.inputs().size() > 1) Fail("--masks needs a model with one input");
  const LayerProto input = SelectInferenceNet(model.job()).Inputs()[0]->conf;
  MaskMaker maker(model, input);
  const std::vector<MaskFile> files = NameMasks(paths, input, folder);
  const int64_t count = std::ssize(files);
  const Blob batch(
      maker.fit().shape.Batched(std::min<int64_t>(count, input.store_conf().batchsize(0))));
  ImageFaults faults;
  int64_t written = 0;
  for (int64_t first = 0; first < count; first += batch.shape()[0]) {
    const int64_t rows = std::min(batch.shape()[0], count - first);
    std::vector<std::pair<int64_t, int64_t>> sizes(rows);
    ParallelEach(rows, 1 << 16, [&](int64_t i) {
      faults.Try(first + i, "", [&] {
        ReadImage(files[first + i].image, maker.fit(), batch.dtype(), batch.Rows(i, 1).raw());
        const Image whole = ReadImage(files[first + i].image, maker.fit());
        sizes[i] = {whole.height, whole.width};
      });
    });
    const Blob scores = model.Run({AsRows(batch.Rows(0, rows), model.inputs()[0].row)});
    std::vector<std::string> masks(rows);
    ParallelEach(rows, 1 << 16, [&](int64_t i) {
      if (sizes[i].first > 0)
        masks[i] = maker.Encode(scores.Rows(i, 1).data<float>(), sizes[i].first, sizes[i].second);
    });
    for (int64_t i = 0; i < rows; ++i) {
      if (masks[i].empty()) continue;
      std::error_code ignored;  // WriteFile says what is wrong.
      std::filesystem::create_directories(files[first + i].mask.parent_path(), ignored);
      WriteFile(files[first + i].mask, masks[i]);
      ++written;
    }
  }
  faults.Report(count, input.image_conf().skip_bad());
  if (maker.left_pixels_out())
    Warn("the model sees only the middle of an image, so the rest of its mask has the first class");
  return written;
}

}  // namespace lamina
