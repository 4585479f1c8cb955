// kImageFolderInput: a folder with a subfolder for each class, or a file that lists images and
// labels. The labels may be masks.
#include <atomic>
#include <cmath>
#include <cstring>

#include "base/fail.h"
#include "base/log.h"
#include "base/parallel.h"
#include "data/feed.h"
#include "data/image/faults.h"
#include "data/image/labels.h"
#include "data/image/listing.h"
#include "data/image/masks.h"
#include "data/image/remarks.h"

namespace lamina {
namespace {

constexpr int32_t kWhite = 255;

class ImageReader : public RowReader {
 public:
  Dataset Read() override {
    if (decoded_.empty()) return RowReader::Read();
    return {std::exchange(decoded_, {}), labels_.values};
  }

  void ReadRow(int64_t row, void* features, void* labels) const override {
    ReadImage(images_[row].path, fit_, spec_.features.dtype, features);
    if (labels == nullptr) return;
    if (!masks_.empty())
      return void(ReadMask(masks_[row], fit_, mask_values_, static_cast<int32_t*>(labels)));
    const Blob own = labels_.values.Rows(row, 1);
    std::memcpy(labels, own.raw(), own.bytes());
  }

  std::optional<Blob> OnlyLabelsNeedChecking() const override {
    if (!masks_.empty() && labels_.values.empty()) return std::nullopt;
    return labels_.values;
  }

  void AddFindings(LayerProto& conf) const override {
    StoreProto& store = *conf.mutable_store_conf();
    if (store.class_name().empty())
      store.mutable_class_name()->Add(labels_.class_names.begin(), labels_.class_names.end());
    if (store.shape().empty())
      store.mutable_shape()->Add(fit_.shape.dims().begin(), fit_.shape.dims().end());
    ImageProto& own = *conf.mutable_image_conf();
    if (own.mask_value().empty())
      own.mutable_mask_value()->Add(mask_values_.begin(), mask_values_.end());
    if (!own.has_numbered() && spec_.labels && masks_.empty()) own.set_numbered(labels_.numbered);
    if (!own.has_targets() && spec_.labels && IsFloating(spec_.labels->dtype))
      own.set_targets(true);
    if (!own.has_background() && fit_.background != own.background())
      own.set_background(fit_.background);
    if (own.has_resize() || own.has_stretch()) return;
    if (fit_.shorter_side > 0) own.set_resize(static_cast<int32_t>(fit_.shorter_side));
    if (fit_.stretch) own.set_stretch(true);
  }

 private:
  DataSpec Describe(const LayerProto& conf, DType real) override {
    const StoreProto& store = conf.store_conf();
    if (!store.has_path())
      Fail("it needs store_conf {{ path: \"...\" }}, a folder or a list of images");
    std::error_code ignored;
    images_ = std::filesystem::is_directory(store.path(), ignored)
                  ? ListFolder(store.path(), conf.image_conf().rules())
                  : ReadImageList(store.path());
    fit_ =
        FitOf(conf, store.shape().empty()
                        ? FirstShape()
                        : Shape(std::vector<int64_t>(store.shape().begin(), store.shape().end())));
    list_ = store.path();
    masks_ = FindMasks(images_, conf);
    const ImageProto& own = conf.image_conf();
    if (masks_.empty()) {
      labels_ = ReadImageLabels(images_, conf, real);
    } else {
      mask_values_.assign(own.mask_value().begin(), own.mask_value().end());
      if (!own.has_resize() && !own.has_stretch()) fit_.stretch = true;  // No pixel is left out.
      NoteOnce("{}: {} with masks", list_, Plural(std::ssize(images_), "image"));
    }
    const DType dtype = DecodeAll(conf, DType::kUInt8) ? DType::kUInt8 : real;
    if (dtype == real) DecodeAll(conf, real);
    DataSpec spec{{fit_.shape.Batched(std::ssize(images_)), dtype}};
    if (!labels_.values.empty()) spec.labels = labels_.values.spec();
    if (!masks_.empty()) spec.labels = SpecOfMasks();
    return spec;
  }

  BlobSpec SpecOfMasks() const {
    return {{std::ssize(images_), fit_.shape[-2], fit_.shape[-1]}, DType::kInt32};
  }

  void DecodeMask(int64_t row, double image_aspect) {
    constexpr double kMostDifference = 0.03;
    const Blob classes = labels_.values.empty() ? Blob(SpecOfMasks().shape.Row(), DType::kInt32)
                                                : labels_.values.Rows(row, 1);
    const double aspect = ReadMask(masks_[row], fit_, mask_values_, classes.data<int32_t>());
    if (std::abs(std::log(aspect / image_aspect)) > kMostDifference) {
      Fail("{}: it is {:.3} times as wide as high, and its image {} is {:.3} times", masks_[row],
           aspect, images_[row].path, image_aspect);
    }
    const std::span<const int32_t> values = classes.span<int32_t>();
    if (std::ranges::find(values, kWhite) != values.end()) has_white_ = true;
    if (std::ranges::any_of(values, [](int32_t value) { return value != 0 && value != kWhite; }))
      has_grey_ = true;
  }

  Shape FirstShape() const {
    for (const ListedImage& listed : images_) {
      try {
        const Image image = ReadImage(listed.path);
        Note("store_conf has no shape, so all images take that of {}: [3, {}, {}]", listed.path,
             image.height, image.width);
        return {3, image.height, image.width};
      } catch (const Error&) {
        continue;  // DecodeAll names it.
      }
    }
    return {3, 1, 1};
  }

  // Which files are sound decides the number of rows, so it cannot wait until they are read. It
  // gives up, and returns false, at an image that `dtype` cannot hold.
  bool DecodeAll(const LayerProto& conf, DType dtype) {
    const BlobSpec all{fit_.shape.Batched(std::ssize(images_)), dtype};
    const StoreProto& store = conf.store_conf();
    decoded_ = {};
    const bool keep = !(store.has_stream() ? store.stream() : TooLargeFor(Cpu(), all.bytes()));
    if (keep) decoded_ = Blob(all);
    if (!masks_.empty()) labels_.values = keep ? Blob(SpecOfMasks()) : Blob();
    ImageFaults faults;
    std::vector<ImageTraits> traits(images_.size());
    std::atomic<bool> too_deep = false;
    ParallelEach(std::ssize(images_), 1 << 16, [&](int64_t i) {
      if (too_deep) return;
      const ListedImage& image = images_[i];
      faults.Try(i, image.line > 0 ? PlaceOf(image, list_) + ": " : "", [&] {
        traits[i] = keep ? ReadImage(image.path, fit_, dtype, decoded_.Rows(i, 1).raw())
                         : ReadImage(image.path, fit_, 1).traits;
        if (!masks_.empty()) DecodeMask(i, traits[i].aspect);
      });
      if (traits[i].deep && dtype == DType::kUInt8) too_deep = true;
    });
    if (too_deep) return false;
    faults.Report(std::ssize(images_), conf.image_conf().skip_bad());
    RemarkOnImages(list_, images_, traits, conf);
    if (has_white_ && !has_grey_ && mask_values_.empty()) {
      Warn(
          "{}: its masks hold only the values 0 and 255, so no pixel has the class 1. If 255 marks "
          "the objects, add image_conf {{ mask_value: [0, 255] }}",
          list_);
    }
    LeaveOut(faults);
    return true;
  }

  void LeaveOut(const ImageFaults& faults) {
    int64_t kept = 0;
    for (int64_t i = 0; i < std::ssize(images_); ++i) {
      if (faults.Has(i)) continue;
      for (const Blob* rows : {&decoded_, &labels_.values}) {
        if (!rows->empty() && kept < i) rows->Rows(kept, 1).CopyFrom(rows->Rows(i, 1));
      }
      if (!masks_.empty()) std::swap(masks_[kept], masks_[i]);
      std::swap(images_[kept++], images_[i]);
    }
    images_.resize(kept);
    if (!masks_.empty()) masks_.resize(kept);
    for (Blob* rows : {&decoded_, &labels_.values}) {
      if (!rows->empty()) *rows = rows->Rows(0, kept);
    }
  }

  std::vector<ListedImage> images_;
  ImageLabels labels_;
  std::vector<std::string> masks_;  // One for each image, or none.
  std::vector<int32_t> mask_values_;
  std::atomic<bool> has_white_ = false, has_grey_ = false;  // In any mask.
  std::string list_;
  ImageFit fit_;
  Blob decoded_;  // Until Read, if all fit in memory.
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<ImageReader>(
      "kImageFolderInput",
      {.summary =
           "JPEG, PNG, WebP, BMP and TIFF images, from a folder for each class or from a list",
       .settings = {"store_conf", "image_conf", "augment_conf"}});
}

}  // namespace lamina
