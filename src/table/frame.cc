#include "table/frame.h"

#include <cmath>
#include <map>
#include <mutex>

#include "base/fail.h"
#include "base/file.h"
#include "base/text.h"

namespace lamina {
namespace {

class NumberColumn : public FrameColumn {
 public:
  NumberColumn(Blob numbers, int64_t first, int64_t stride)
      : owner_(std::move(numbers)), numbers_(owner_.data<double>() + first), stride_(stride) {}

  int64_t size() const override { return owner_.size() / stride_; }
  Type type() const override { return Type::kNumber; }
  double Number(int64_t row) const override { return numbers_[row * stride_]; }
  std::optional<ColumnValues> Borrow() const override {
    if (stride_ > 1) return std::nullopt;
    return ColumnValues(std::span(numbers_, size()), std::make_shared<Blob>(owner_));
  }
  std::string_view Text(int64_t row, std::string& buffer) const override {
    return NumberText(Number(row), buffer);
  }

 private:
  Blob owner_;
  const double* numbers_;
  int64_t stride_;
};

class TextColumn : public FrameColumn {
 public:
  TextColumn(std::vector<std::string> texts, Type type, bool categorical)
      : texts_(std::move(texts)), type_(type), categorical_(categorical) {}

  int64_t size() const override { return std::ssize(texts_); }
  Type type() const override { return type_; }
  bool is_categorical() const override { return categorical_; }
  std::string_view Text(int64_t row, std::string&) const override { return texts_[row]; }

 private:
  std::vector<std::string> texts_;
  Type type_;
  bool categorical_;
};

struct LiveFrames {
  std::mutex mutex;
  std::map<std::string, std::weak_ptr<const Frame>> by_name;
  int64_t made = 0;  // No name is used twice, since what was read is cached by name.
};

LiveFrames& Frames() {
  static LiveFrames frames;
  return frames;
}

}  // namespace

template <class Real>
std::string_view NumberText(Real number, std::string& buffer) {
  buffer.clear();
  if (!std::isnan(number)) fmt::format_to(std::back_inserter(buffer), "{}", number);
  return buffer;
}
template std::string_view NumberText(float, std::string&);
template std::string_view NumberText(double, std::string&);

std::unique_ptr<FrameColumn> ColumnOfNumbers(Blob numbers, int64_t first, int64_t stride) {
  return std::make_unique<NumberColumn>(std::move(numbers), first, stride);
}

std::unique_ptr<FrameColumn> ColumnOfTexts(std::vector<std::string> texts, bool is_text,
                                           bool categorical) {
  using enum FrameColumn::Type;
  return std::make_unique<TextColumn>(std::move(texts), is_text ? kText : kOther, categorical);
}

std::shared_ptr<const Frame> Frame::Make(std::vector<NamedColumn> columns) {
  if (columns.empty()) Fail("the table has no columns");
  for (const auto& [name, values] : columns) {
    if (values->size() == columns[0].values->size()) continue;
    Fail("the table's column {} has {}, and its column {} has {}", Shown(columns[0].name),
         Plural(columns[0].values->size(), "row"), Shown(name), FormatCount(values->size()));
  }
  const auto frame = std::make_shared<Frame>();
  frame->columns_ = std::move(columns);
  LiveFrames& frames = Frames();
  const std::lock_guard lock(frames.mutex);
  std::erase_if(frames.by_name, [](const auto& entry) { return entry.second.expired(); });
  frame->name_ = fmt::format("<table {}>", ++frames.made);
  frames.by_name[frame->name_] = frame;
  return frame;
}

std::shared_ptr<const Frame> Frame::Find(const std::string& path) {
  if (!IsInMemory(path)) return nullptr;
  const std::lock_guard lock(Frames().mutex);
  const auto found = Frames().by_name.find(path);
  auto frame = found == Frames().by_name.end() ? nullptr : found->second.lock();
  if (!frame) Fail("{} was in a program's memory, and is gone; name a file in its place", path);
  return frame;
}

}  // namespace lamina
