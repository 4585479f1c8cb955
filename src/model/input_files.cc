#include "model/input_files.h"

#include <fmt/ranges.h>

#include "core/fail.h"
#include "cpu/parallel.h"
#include "data/array_file.h"
#include "data/cifar.h"
#include "data/image/listing.h"
#include "job/net_spec.h"

namespace lamina {
namespace {

bool IsFolder(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

bool IsImageList(const std::filesystem::path& path, const LayerProto& input) {
  const std::filesystem::path extension = path.extension();
  return input.type() == kImageFolderInput &&
         (extension == ".txt" || extension == ".csv" || extension == ".lst");
}

Blob ReadArray(const std::string& path, DType real) {
  if (!CifarFiles::Matches(path)) {
    const ArrayFile file(path);
    return file.Read(file.holds_bytes() ? DType::kUInt8 : real);
  }
  const CifarFiles files(path);
  Blob rows(files.shape(), DType::kUInt8);
  for (int64_t row = 0; row < rows.shape()[0]; ++row) files.ReadRow(row, rows.Rows(row, 1).raw());
  return rows;
}

// A batch at a time, so that the images need not fit in memory.
Blob PredictImages(const Predictor& predictor, const LayerProto& input,
                   const std::vector<std::string>& images) {
  const ImageFit fit =
      At("the model cannot take images", [&] { return FitOf(input, predictor.input_shapes()[0]); });
  const int64_t count = std::ssize(images);
  const Blob batch(fit.shape.Batched(std::min<int64_t>(count, input.store_conf().batchsize(0))),
                   DType::kUInt8);
  Blob all;
  for (int64_t first = 0; first < count; first += batch.shape()[0]) {
    const int64_t rows = std::min(batch.shape()[0], count - first);
    cpu::ParallelEach(rows, 1 << 16, [&](int64_t i) {
      ReadImage(images[first + i], fit, batch.Rows(i, 1).data<uint8_t>());
    });
    const Blob part = predictor.Predict(batch.Rows(0, rows));
    if (first == 0) all = Blob(part.shape().Row().Batched(count));
    all.Rows(first, rows).CopyFrom(part);
  }
  return all;
}

}  // namespace

FilePredictions PredictFiles(const Predictor& predictor, const std::vector<std::string>& paths) {
  const LayerProto input = SelectInferenceNet(predictor.job()).Inputs()[0]->conf;
  const auto holds_images = [&](const std::string& path) {
    return IsImageName(path) || IsFolder(path) || IsImageList(path, input);
  };
  if (predictor.input_shapes().size() > 1 || !std::ranges::all_of(paths, holds_images)) {
    std::vector<Blob> rows;
    for (const std::string& path : paths) rows.push_back(ReadArray(path, predictor.dtype()));
    return {At(fmt::format("{}", fmt::join(paths, ", ")), [&] { return predictor.Predict(rows); })};
  }
  std::vector<std::string> images;
  for (const std::string& path : paths) {
    if (IsImageName(path) && !IsFolder(path)) {
      images.push_back(path);
      continue;
    }
    for (ListedImage& image : IsFolder(path) ? ListFolder(path) : ReadImageList(path))
      images.push_back(std::move(image.path));
  }
  return {PredictImages(predictor, input, images), images};
}

}  // namespace lamina
