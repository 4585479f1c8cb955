// kImageFolderInput: a folder with a subfolder for each class, or a file that lists images and
// labels.
#include <fmt/ranges.h>

#include <charconv>
#include <cstring>
#include <map>
#include <set>

#include <cmath>
#include "base/fail.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/text.h"
#include "base/unicode.h"
#include "data/feed.h"
#include "data/image/faults.h"
#include "data/image/listing.h"

namespace lamina {
namespace {

std::optional<int32_t> AsNumber(const std::string& text) {
  double number = NAN;
  const char* end = text.data() + text.size();
  const bool whole = std::from_chars(text.data(), end, number).ptr == end &&
                     number == std::floor(number) && std::abs(number) <= INT32_MAX;
  return whole ? std::optional(static_cast<int32_t>(number)) : std::nullopt;
}

class ImageReader : public RowReader {
 public:
  Dataset Read() override {
    if (decoded_.empty()) return RowReader::Read();
    return {std::exchange(decoded_, {}), Labels()};
  }

  void ReadRow(int64_t row, void* features, void* labels) const override {
    ReadImage(images_[row].path, fit_, static_cast<uint8_t*>(features));
    if (labels != nullptr) *static_cast<int32_t*>(labels) = labels_[row];
  }

  std::optional<Blob> OnlyLabelsNeedChecking() const override { return Labels(); }

  void AddFindings(LayerProto& conf) const override {
    StoreProto& store = *conf.mutable_store_conf();
    if (store.class_name().empty()) store.mutable_class_name()->Add(names_.begin(), names_.end());
    if (store.shape().empty())
      store.mutable_shape()->Add(fit_.shape.dims().begin(), fit_.shape.dims().end());
    ImageProto& own = *conf.mutable_image_conf();
    if (!own.has_numbered() && !labels_.empty()) own.set_numbered(numbered_);
    if (own.has_resize() || own.has_stretch()) return;
    if (fit_.shorter_side > 0) own.set_resize(static_cast<int32_t>(fit_.shorter_side));
    if (fit_.stretch) own.set_stretch(true);
  }

 private:
  DataSpec Describe(const LayerProto& conf, DType) override {
    const StoreProto& store = conf.store_conf();
    if (!store.has_path())
      Fail("it needs store_conf {{ path: \"...\" }}, a folder or a list of images");
    if (store.has_label_path())
      Fail("its labels are the names of folders, or stand in its list; leave label_path out");
    std::error_code ignored;
    images_ = std::filesystem::is_directory(store.path(), ignored) ? ListFolder(store.path())
                                                                   : ReadImageList(store.path());
    fit_ =
        FitOf(conf, store.shape().empty()
                        ? FirstShape()
                        : Shape(std::vector<int64_t>(store.shape().begin(), store.shape().end())));
    list_ = store.path();
    FindLabels(conf);
    const int64_t bytes = fit_.shape.Batched(std::ssize(images_)).size();
    DecodeAll(!(store.has_stream() ? store.stream() : TooLargeFor(Cpu(), bytes)),
              conf.image_conf().skip_bad());
    DataSpec spec{{fit_.shape.Batched(std::ssize(images_)), DType::kUInt8}};
    if (!labels_.empty()) spec.labels = {{std::ssize(labels_)}, DType::kInt32};
    return spec;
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

  std::string PlaceOf(const ListedImage& image) const {
    return image.line > 0 ? fmt::format("{}:{}", list_, image.line) : image.path;
  }

  // A list in which nearly all are numbers has a mistake, and not a class named "n/a".
  bool AreNumbers() const {
    const auto numbers = std::ranges::count_if(
        images_, [](const ListedImage& image) { return AsNumber(image.label).has_value(); });
    const auto named = [&](const ListedImage& image) {
      return std::ranges::count(names_, image.label) > 0;
    };
    return images_[0].line > 0 && 10 * numbers >= 9 * std::ssize(images_) &&
           !std::ranges::all_of(images_, named);
  }

  // Classes are in the order of their names, unless the job names them.
  void FindLabels(const LayerProto& conf) {
    std::set<std::string> seen;
    for (const ListedImage& image : images_) seen.insert(image.label);
    if (seen == std::set<std::string>{""}) return;
    names_.assign(conf.store_conf().class_name().begin(), conf.store_conf().class_name().end());
    numbered_ = conf.image_conf().has_numbered() ? conf.image_conf().numbered() : AreNumbers();
    if (names_.empty() && !numbered_) names_.assign(seen.begin(), seen.end());
    std::map<std::string, int32_t> numbers;
    for (const std::string& name : names_) numbers.emplace(name, numbers.size());
    for (const ListedImage& image : images_) {
      const std::string& label = image.label;
      if (label.empty())
        Fail("{}: it has no label, and other images have{}", PlaceOf(image),
             image.line > 0 ? "" : "; move it into its class's folder");
      if (!IsUtf8(label)) Fail("{}: its label is not UTF-8 text", PlaceOf(image));
      if (numbered_ && AsNumber(label)) {
        labels_.push_back(*AsNumber(label));
      } else if (numbers.contains(label)) {
        labels_.push_back(numbers[label]);
      } else if (numbered_) {
        Fail("{}: its label is \"{}\", and the classes are numbers; see image_conf's numbered",
             PlaceOf(image), label);
      } else {
        Fail("{}: the model has no class \"{}\"{}", PlaceOf(image), label, Suggest(label, names_));
      }
    }
  }

  // Which files are sound decides the number of rows, so it cannot wait until they are read.
  void DecodeAll(bool keep, bool skip_bad) {
    const int64_t size = fit_.shape.size();
    if (keep) decoded_ = Blob(fit_.shape.Batched(std::ssize(images_)), DType::kUInt8);
    ImageFaults faults;
    ParallelEach(std::ssize(images_), 1 << 16, [&](int64_t i) {
      const ListedImage& image = images_[i];
      faults.Try(i, image.line > 0 ? PlaceOf(image) + ": " : "", [&] {
        keep ? ReadImage(image.path, fit_, decoded_.data<uint8_t>() + i * size)
             : void(ReadImage(image.path, 1));
      });
    });
    faults.Report(std::ssize(images_), skip_bad);
    int64_t kept = 0;
    for (int64_t i = 0; i < std::ssize(images_); ++i) {
      if (faults.Has(i)) continue;
      if (keep && kept < i) decoded_.Rows(kept, 1).CopyFrom(decoded_.Rows(i, 1));
      if (!labels_.empty()) labels_[kept] = labels_[i];
      std::swap(images_[kept++], images_[i]);
    }
    images_.resize(kept);
    if (!labels_.empty()) labels_.resize(kept);
    if (keep) decoded_ = decoded_.Rows(0, kept);
  }

  Blob Labels() const {
    return labels_.empty() ? Blob() : Blob::From({std::ssize(labels_)}, labels_);
  }

  std::vector<ListedImage> images_;
  std::vector<int32_t> labels_;
  std::vector<std::string> names_;
  bool numbered_ = false;
  std::string list_;
  ImageFit fit_;
  Blob decoded_;  // Until Read, if all fit in memory.
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<ImageReader>(
      "kImageFolderInput",
      {.summary = "JPEG and PNG images, from a folder for each class or from a list",
       .settings = {"store_conf", "image_conf", "augment_conf"}});
}

}  // namespace lamina
