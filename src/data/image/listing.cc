#include "data/image/listing.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <set>
#include <span>
#include <sstream>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/unicode.h"
#include "lamina/job.pb.h"

namespace lamina {
namespace {

namespace fs = std::filesystem;

std::string Trimmed(const std::string& text, const char* blanks) {
  const size_t first = text.find_first_not_of(blanks);
  return first == std::string::npos ? ""
                                    : text.substr(first, text.find_last_not_of(blanks) + 1 - first);
}

// Both a path and a label may hold spaces, so the path ends at the first extension that a separator
// follows.
ListedImage ParseLine(const std::string& line) {
  constexpr const char* kSeparators = " \t,;\"";
  const auto split = [&](size_t end) {
    const std::string rest = line.substr(std::min(end, line.size()));
    return ListedImage{.path = Trimmed(line.substr(0, end), kSeparators),
                       .label = Trimmed(rest, kSeparators),
                       .decimal_comma = Trimmed(rest, " \"").starts_with(';')};
  };
  for (size_t end = line.find_first_of(kSeparators); end != std::string::npos;
       end = line.find_first_of(kSeparators, end + 1)) {
    if (IsImageName(line.substr(0, end))) return split(end);
  }
  return split(IsImageName(line) ? line.size() : line.find_last_of(kSeparators));
}

// Whether what was taken for a path is a label and then a path.
bool HasPathLast(const fs::path& folder, const std::string& text) {
  const size_t separator = text.find_last_of("\t,;");
  std::error_code missing;
  return separator != std::string::npos && !fs::exists(folder / text, missing) &&
         fs::is_regular_file(folder / Trimmed(text.substr(separator + 1), " \""), missing);
}

std::span<const std::string_view> ImageExtensions(int rules) {
  static constexpr auto kExtensions = std::to_array<std::string_view>(
      {".jpg", ".jpeg", ".png", ".jfif", ".jpe", ".webp", ".bmp", ".tif", ".tiff"});
  return std::span(kExtensions).first(rules == kReleasedImageRules ? 3 : kExtensions.size());
}

}  // namespace

std::string PlaceOf(const ListedImage& image, const std::string& list) {
  return image.line > 0 ? fmt::format("{}:{}", list, image.line) : image.path;
}

std::vector<double> NumbersOf(const ListedImage& image) {
  constexpr const char* kBetween = " \t,;\"[]";
  std::string text = image.label;
  if (image.decimal_comma && !text.starts_with('[')) std::ranges::replace(text, ',', '.');
  std::vector<double> numbers;
  for (size_t at = 0; (at = text.find_first_not_of(kBetween, at)) != std::string::npos;) {
    const size_t end = std::min(text.find_first_of(kBetween, at), text.size());
    double& number = numbers.emplace_back(NAN);
    const char* stop = std::from_chars(&text[at], &text[end], number).ptr;
    if (stop != &text[end] || !std::isfinite(number)) return {};
    at = end;
  }
  return numbers;
}

bool IsImageName(const fs::path& path, int rules) {
  std::string extension = path.extension();
  for (char& c : extension) c = ToLower(c);
  return std::ranges::count(ImageExtensions(rules), extension) > 0;
}

std::vector<ListedImage> ListFolder(const fs::path& folder, int rules) {
  std::vector<ListedImage> images;
  std::vector<std::string> others;
  std::set<std::string> empty_classes;
  try {
    for (fs::recursive_directory_iterator
             at(folder, fs::directory_options::follow_directory_symlink),
         end;
         at != end; ++at) {
      const fs::path& path = at->path();
      if (path.filename().native().starts_with('.')) {
        at.disable_recursion_pending();
      } else if (at->is_directory()) {
        if (at.depth() == 0) empty_classes.insert(path.filename());
      } else if (IsImageName(path, rules)) {
        images.push_back({path, at.depth() == 0 ? "" : *path.lexically_relative(folder).begin()});
      } else {
        others.push_back(path);
      }
    }
  } catch (const fs::filesystem_error& error) {
    Fail("{}: {}", (error.path1().empty() ? folder : error.path1()).string(),
         error.code().message());
  }
  const std::string named =
      fmt::format("named as an image ({}{})", fmt::join(ImageExtensions(rules), " "),
                  rules == kReleasedImageRules ? ", under image_conf { rules: 1 }" : "");
  if (!others.empty()) {
    Warn("{}: leaving out {} not {}, such as {}", folder.string(),
         Plural(std::ssize(others), "file"), named, std::ranges::min(others));
  }
  if (images.empty()) Fail("{}: no file in it is {}", folder.string(), named);
  for (const ListedImage& image : images) empty_classes.erase(image.label);
  for (const std::string& name : empty_classes)
    Warn("{}: it has no images, so it is no class", (folder / name).string());
  std::ranges::sort(images, {}, &ListedImage::path);
  return images;
}

std::vector<ListedImage> ReadImageList(const fs::path& list) {
  constexpr int64_t kLargestList = int64_t{1} << 32;
  constexpr int64_t kMostHeaderLines = 4;
  const std::string bytes = ReadText(list, kLargestList);
  const std::string text = At(list.string(), [&] { return NormalizeText(bytes); });
  if (text.find('\0') != std::string::npos)
    Fail("{}: it is neither a folder nor a list of images", list.string());
  std::istringstream lines(text);
  std::vector<ListedImage> images;
  int64_t number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    line = Trimmed(line, " \t");
    if (Trimmed(line, " \t,;\"").empty() || line.starts_with('#')) continue;
    if (images.empty() && line.starts_with("sep=")) continue;
    ListedImage image = ParseLine(line);
    if (const size_t end = image.label.find_first_of("\t,;");
        end != std::string::npos && NumbersOf(image).empty() &&
        line.find('"' + image.label + '"') == std::string::npos) {
      if (images.empty() && !IsImageName(image.path)) continue;
      Fail(
          "{}:{}: there is more on the line than a path and a label. Several labels must all be "
          "numbers, and a label that holds a comma needs quotes",
          list.string(), number);
    }
    if (std::error_code missing; !fs::exists(list.parent_path() / image.path, missing))
      std::ranges::replace(image.path, '\\', '/');
    std::error_code ignored;
    const fs::path beside = list.parent_path() / image.path;
    if (fs::exists(beside, ignored) || !fs::exists(image.path, ignored)) {
      const bool header = images.empty() && number <= kMostHeaderLines && !IsImageName(beside) &&
                          !fs::exists(beside, ignored);
      if (header) continue;
      if (HasPathLast(list.parent_path(), image.path))
        Fail("{}:{}: the image's path must come first on its line, and then its label",
             list.string(), number);
      image.path = beside;
    }
    image.line = number;
    images.push_back(std::move(image));
  }
  if (images.empty()) Fail("{}: it lists no images", list.string());
  return images;
}

ImageFit FitOf(const LayerProto& conf, const Shape& shape) {
  if (shape.rank() != 2 && (shape.rank() != 3 || (shape[0] != 1 && shape[0] != 3))) {
    Fail("a row's shape is {}, and an image needs [1 or 3, height, width]", shape.ToString());
  }
  Image::RequireSize(shape[-2], shape[-1]);
  const ImageProto& own = conf.image_conf();
  if (own.has_resize() && own.stretch()) Fail("it has both resize and stretch; keep one");
  if (own.has_resize() && own.resize() < std::max(shape[-2], shape[-1])) {
    Fail("resize is {}, which is too small to cut {}x{} out of", own.resize(), shape[-2],
         shape[-1]);
  }
  return {shape, own.resize(), own.stretch(), own.rules(), own.background()};
}

}  // namespace lamina
