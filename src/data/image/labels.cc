#include "data/image/labels.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "base/unicode.h"
#include "data/npz_member.h"
#include "lamina/job.pb.h"

namespace lamina {
namespace {

bool IsClassNumber(double number) {
  return number == std::floor(number) && std::abs(number) <= INT32_MAX;
}

class LabelReader {
 public:
  LabelReader(const std::vector<ListedImage>& images, const LayerProto& conf)
      : images_(images), own_(conf.image_conf()), list_(conf.store_conf().path()) {
    const auto& names = conf.store_conf().class_name();
    labels_.class_names.assign(names.begin(), names.end());
    for (const std::string& name : names) classes_.emplace(name, classes_.size());
  }

  ImageLabels Run(DType real) && {
    for (const ListedImage& image : images_) RequireLabel(image);
    labels_.numbered = own_.has_numbered() ? own_.numbered() : own_.targets() || AreNumbers();
    if (classes_.empty() && !labels_.numbered) NameClasses();
    const int64_t width = std::ssize(ValuesOf(images_[0]));
    std::vector<double> values;
    for (const ListedImage& image : images_) {
      const std::vector<double> row = ValuesOf(image);
      if (std::ssize(row) != width) {
        Fail(
            "{}: it has {}, and the first image has {}. For several classes, give each image a 0 "
            "or a 1 for every class",
            PlaceOf(image, list_), Plural(std::ssize(row), "label"), width);
      }
      if (width == 1 && own_.has_targets() && !own_.targets() && !IsClassNumber(row[0])) {
        Fail(
            "{}: its label is {}, and a class is a whole number. To predict such amounts, use "
            "kMSELoss; to take them for names, set image_conf {{ numbered: false }}",
            PlaceOf(image, list_), image.label);
      }
      values.insert(values.end(), row.begin(), row.end());
    }
    const int64_t rows = std::ssize(images_);
    const bool targets = own_.targets() || !std::ranges::all_of(values, IsClassNumber);
    labels_.values = Blob::From(targets || width > 1 ? Shape{rows, width} : Shape{rows}, values)
                         .As(targets ? real : DType::kInt32);
    const auto [least, most] = std::ranges::minmax(values);
    NoteOnce("{}: {} {}", list_, Plural(rows, "image"),
             targets || width > 1
                 ? fmt::format("with {} each, from {} to {}",
                               Plural(width, targets ? "target" : "label"), least, most)
                 : DescribeClasses(values));
    return std::move(labels_);
  }

 private:
  void RequireLabel(const ListedImage& image) const {
    if (image.label.empty())
      Fail("{}: it has no label, and other images have{}", PlaceOf(image, list_),
           image.line > 0 ? "" : "; move it into its class's folder");
    if (!IsUtf8(image.label)) Fail("{}: its label is not UTF-8 text", PlaceOf(image, list_));
    if (!own_.has_numbered() && !classes_.contains(image.label) && NamesFile(image)) {
      Fail("{}: its label is the file {}. Files can be labels only as PNG masks, one on every line",
           PlaceOf(image, list_), image.label);
    }
  }

  // Further labels may follow the name of an image.
  bool NamesFile(const ListedImage& image) const {
    const std::filesystem::path label = image.label;
    if (image.line > 0 && IsImageName(image.label.substr(0, image.label.find(' ')))) return true;
    std::error_code missing;
    return image.line > 0 && label.has_extension() && NumbersOf(image).empty() &&
           (IsImageName(label) || IsNumpyName(label) ||
            std::filesystem::is_regular_file(std::filesystem::path(list_).parent_path() / label,
                                             missing));
  }

  // A list in which nearly all are numbers has a mistake, and not a class named "n/a".
  bool AreNumbers() const {
    const auto numbers = std::ranges::count_if(
        images_, [](const ListedImage& image) { return !NumbersOf(image).empty(); });
    const auto named = [&](const ListedImage& image) { return classes_.contains(image.label); };
    return images_[0].line > 0 && 10 * numbers >= 9 * std::ssize(images_) &&
           !std::ranges::all_of(images_, named);
  }

  void NameClasses() {
    std::set<std::string> seen;
    for (const ListedImage& image : images_) seen.insert(image.label);
    labels_.class_names.assign(seen.begin(), seen.end());
    for (const std::string& name : seen) classes_.emplace(name, classes_.size());
    if (images_[0].line == 0 && seen.contains("images") && seen.contains("masks"))
      Warn(
          "{0}: its folders images and masks are taken for two classes. For pairs, give the path "
          "{0}/images and the label_path {0}/masks",
          list_);
    if (images_[0].line == 0 && seen.contains("train") && seen.size() <= 3)
      Warn("{0}: its folder train is taken for a class; did you mean the path {0}/train?", list_);
  }

  std::vector<double> ValuesOf(const ListedImage& image) const {
    const std::string& label = image.label;
    if (labels_.numbered) {
      if (std::vector<double> numbers = NumbersOf(image); !numbers.empty()) return numbers;
    }
    if (const auto found = classes_.find(label); found != classes_.end())
      return {static_cast<double>(found->second)};
    if (own_.targets())
      Fail("{}: its label is \"{}\", and the loss needs a number", PlaceOf(image, list_), label);
    if (labels_.numbered) {
      Fail("{}: its label is \"{}\", and the classes are numbers; see image_conf's numbered",
           PlaceOf(image, list_), label);
    }
    Fail("{}: the model has no class \"{}\"{}", PlaceOf(image, list_), label,
         Suggest(label, labels_.class_names));
  }

  std::string DescribeClasses(const std::vector<double>& values) const {
    constexpr size_t kMostListed = 12;
    std::map<int64_t, int64_t> counts;
    for (const double value : values) ++counts[static_cast<int64_t>(value)];
    std::vector<std::string> listed;
    for (const auto& [number, count] : counts) {
      if (listed.size() == kMostListed) break;
      const std::string name =
          labels_.numbered ? std::to_string(number) : '"' + labels_.class_names[number] + '"';
      listed.push_back(fmt::format("{} ({})", name, FormatCount(count)));
    }
    return fmt::format("in {}: {}{}", Plural(std::ssize(counts), "class"), fmt::join(listed, ", "),
                       counts.size() > kMostListed ? ", ..." : "");
  }

  const std::vector<ListedImage>& images_;
  const ImageProto& own_;
  std::string list_;
  std::map<std::string, size_t> classes_;
  ImageLabels labels_;
};

}  // namespace

ImageLabels ReadImageLabels(const std::vector<ListedImage>& images, const LayerProto& conf,
                            DType real) {
  if (std::ranges::all_of(images, &std::string::empty, &ListedImage::label)) return {};
  return LabelReader(images, conf).Run(real);
}

}  // namespace lamina
