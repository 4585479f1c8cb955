// kImageFolderInput: a folder with a subfolder for each class, or a file that lists images and
// labels.
#include <fmt/ranges.h>

#include <charconv>
#include <cstring>
#include <map>
#include <set>

#include "core/fail.h"
#include "core/log.h"
#include "core/text.h"
#include "core/unicode.h"
#include "cpu/parallel.h"
#include "data/feed.h"
#include "data/image/listing.h"

namespace lamina {
namespace {

std::optional<int32_t> AsNumber(const std::string& text) {
  int32_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number)
                                                                  : std::nullopt;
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
    FindLabels(store);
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

  // Classes are numbered in the order of their names, unless the job names them, or a list gives
  // numbers.
  void FindLabels(const StoreProto& store) {
    std::set<std::string> seen;
    for (const ListedImage& image : images_) seen.insert(image.label);
    if (seen == std::set<std::string>{""}) return;
    const bool numbered = images_[0].line > 0 && std::ranges::all_of(seen, [](const auto& label) {
                            return AsNumber(label).has_value();
                          });
    names_.assign(store.class_name().begin(), store.class_name().end());
    if (names_.empty() && !numbered) names_.assign(seen.begin(), seen.end());
    std::map<std::string, int32_t> numbers;
    for (const std::string& name : names_) numbers.emplace(name, numbers.size());
    const bool named =
        std::ranges::all_of(seen, [&](const auto& label) { return numbers.contains(label); });
    for (const ListedImage& image : images_) {
      const std::string where =
          image.line > 0 ? fmt::format("{}:{}", store.path(), image.line) : image.path;
      if (image.label.empty())
        Fail("{}: it has no label, and other images have{}", where,
             image.line > 0 ? "" : "; move it into its class's folder");
      if (!IsUtf8(image.label)) Fail("{}: its label is not UTF-8 text", where);
      if (!numbered && !numbers.contains(image.label))
        Fail("{}: the model has no class \"{}\"{}", where, image.label,
             Suggest(image.label, names_));
      labels_.push_back(named ? numbers[image.label] : *AsNumber(image.label));
    }
  }

  // Which files are sound decides the number of rows, so it cannot wait until they are read.
  void DecodeAll(bool keep, bool skip_bad) {
    const int64_t size = fit_.shape.size();
    if (keep) decoded_ = Blob(fit_.shape.Batched(std::ssize(images_)), DType::kUInt8);
    std::mutex mutex;
    std::map<int64_t, std::string> faults;
    cpu::ParallelEach(std::ssize(images_), 1 << 16, [&](int64_t i) {
      try {
        keep ? ReadImage(images_[i].path, fit_, decoded_.data<uint8_t>() + i * size)
             : void(ReadImage(images_[i].path, 1));
      } catch (const RunError&) {
        throw;
      } catch (const Error& error) {
        const std::lock_guard lock(mutex);
        faults[i] = error.what();
      }
    });
    if (faults.empty()) return;
    Report(faults, skip_bad && faults.size() < images_.size());
    int64_t kept = 0;
    for (int64_t i = 0; i < std::ssize(images_); ++i) {
      if (faults.contains(i)) continue;
      if (keep) decoded_.Rows(kept, 1).CopyFrom(decoded_.Rows(i, 1));
      if (!labels_.empty()) labels_[kept] = labels_[i];
      std::swap(images_[kept++], images_[i]);
    }
    images_.resize(kept);
    if (!labels_.empty()) labels_.resize(kept);
    if (keep) decoded_ = decoded_.Rows(0, kept);
  }

  void Report(const std::map<int64_t, std::string>& faults, bool skips) const {
    constexpr int kMostNamed = 50;
    std::string text = fmt::format("{} of {} cannot be read:", FormatCount(std::ssize(faults)),
                                   Plural(std::ssize(images_), "image"));
    int named = 0;
    for (const auto& [index, fault] : faults) {
      if (skips || named++ < kMostNamed) text += "\n  " + fault;
    }
    if (!skips) Fail("{}\nMend or remove them, or set image_conf {{ skip_bad: true }}", text);
    Warn("{}\nThey are left out", text);
  }

  Blob Labels() const {
    return labels_.empty() ? Blob() : Blob::From({std::ssize(labels_)}, labels_);
  }

  std::vector<ListedImage> images_;
  std::vector<int32_t> labels_;
  std::vector<std::string> names_;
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
