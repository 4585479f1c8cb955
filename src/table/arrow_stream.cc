#include "table/arrow_stream.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <cstring>

#include "base/fail.h"
#include "base/log.h"
#include "table/arrow_abi.h"
#include "table/cells.h"
#include "table/csv_writer.h"

namespace lamina {
namespace arrow_abi {

template <class Struct>
std::shared_ptr<Struct> Owned(const Struct& taken = {}) {
  return {new Struct(taken), [](Struct* own) {
            if (own->release != nullptr) own->release(own);
            delete own;
          }};
}

// How to read a value, as a format string tells it.
struct Format {
  enum Meaning {
    kNull,
    kBoolean,
    kSigned,
    kUnsigned,
    kReal,
    kDecimal,
    kText,
    kTextView,
    kDate,
    kDuration
  };

  Meaning meaning = kNull;
  int bytes = 0;    // Of a value, or of a text's offset.
  double unit = 1;  // A decimal is divided by it. Times have this many ticks in a second.
  bool in_utc = false;
};

// "d:precision,scale", and then the bits, unless there are 128.
std::optional<Format> DecimalFormat(std::string_view text) {
  std::array<int, 3> numbers{0, 0, 128};
  const char* at = text.data() + 1;
  for (int& number : numbers) {
    if (at < text.end()) at = std::from_chars(at + 1, text.end(), number).ptr;
  }
  return Format{Format::kDecimal, numbers[2] / 8, std::pow(10.0, numbers[1])};
}

std::optional<Format> FormatOf(std::string_view text) {
  using enum Format::Meaning;
  constexpr std::array<std::pair<std::string_view, Format>, 18> kPlain{{
      {"n", {kNull}},
      {"b", {kBoolean}},
      {"c", {kSigned, 1}},
      {"s", {kSigned, 2}},
      {"i", {kSigned, 4}},
      {"l", {kSigned, 8}},
      {"C", {kUnsigned, 1}},
      {"S", {kUnsigned, 2}},
      {"I", {kUnsigned, 4}},
      {"L", {kUnsigned, 8}},
      {"e", {kReal, 2}},
      {"f", {kReal, 4}},
      {"g", {kReal, 8}},
      {"u", {kText, 4}},
      {"U", {kText, 8}},
      {"vu", {kTextView, 16}},
      {"tdD", {kDate, 4, 1.0 / 86400}},
      {"tdm", {kDate, 8, 1e3}},
  }};
  for (const auto& [name, format] : kPlain) {
    if (name == text) return format;
  }
  if (text.starts_with("d:")) return DecimalFormat(text);
  const size_t scale = text.size() < 3 ? text.npos : std::string_view("smun").find(text[2]);
  if (scale == text.npos) return std::nullopt;
  const double ticks = std::pow(1000.0, scale);
  if (text.starts_with("ts")) return Format{kDate, 8, ticks, text.size() > 4};
  if (text.starts_with("tt")) return Format{kDuration, scale < 2 ? 4 : 8, ticks};
  if (text.starts_with("tD")) return Format{kDuration, 8, ticks};
  return std::nullopt;
}

template <class T>
T Load(const void* buffer, int64_t byte) {
  T value;
  std::memcpy(&value, static_cast<const char*>(buffer) + byte, sizeof value);
  return value;
}

bool Bit(const void* bits, int64_t i) { return (Load<uint8_t>(bits, i / 8) >> (i % 8) & 1) != 0; }

// One element of an array.
struct Value {
  const Format& format;
  const Array& array;
  int64_t at;  // With the array's offset.

  template <class T>
  T As() const {
    return Load<T>(array.buffers[1], at * format.bytes);
  }
  bool is_null() const {
    return format.meaning == Format::kNull ||
           (array.buffers[0] != nullptr && !Bit(array.buffers[0], at));
  }
  int64_t Integer() const {
    const bool sign = format.meaning != Format::kUnsigned;
    switch (format.bytes) {
      case 1:
        return sign ? As<int8_t>() : As<uint8_t>();
      case 2:
        return sign ? As<int16_t>() : As<uint16_t>();
      case 4:
        return sign ? int64_t{As<int32_t>()} : As<uint32_t>();
      default:
        return As<int64_t>();
    }
  }

  // In two's complement, with the lowest word first.
  double Decimal() const {
    const int64_t end = (at + 1) * format.bytes;
    double number = Load<int32_t>(array.buffers[1], end - 4);
    for (int64_t byte = end - 8; byte >= end - format.bytes; byte -= 4)
      number = std::ldexp(number, 32) + Load<uint32_t>(array.buffers[1], byte);
    return number / format.unit;
  }

  double Half() const {
    const auto bits = As<uint16_t>();
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const double size = exponent == 31 ? (fraction == 0 ? HUGE_VAL : NAN)
                                       : std::ldexp(fraction + (exponent > 0 ? 1024 : 0),
                                                    std::max(exponent, 1) - 25);
    return bits >> 15 != 0 ? -size : size;
  }

  double Number() const {
    if (is_null()) return NAN;
    if (format.meaning == Format::kDecimal) return Decimal();
    if (format.meaning == Format::kReal)
      return format.bytes == 8 ? As<double>() : format.bytes == 4 ? As<float>() : Half();
    return format.meaning == Format::kUnsigned
               ? static_cast<double>(static_cast<uint64_t>(Integer()))
               : static_cast<double>(Integer());
  }

  // A short text lies in its view, after its length. A long one is in a buffer of its own.
  std::string_view Viewed() const {
    const char* view = static_cast<const char*>(array.buffers[1]) + at * format.bytes;
    const auto length = Load<uint32_t>(view, 0);
    if (length <= 12) return {view + 4, length};
    return {static_cast<const char*>(array.buffers[2 + Load<int32_t>(view, 8)]) +
                Load<int32_t>(view, 12),
            length};
  }

  std::string DateText() const {
    namespace time = std::chrono;
    const double seconds = std::floor(static_cast<double>(Integer()) / format.unit + 1e-4);
    const time::sys_seconds moment{time::seconds(std::llround(std::clamp(seconds, -1e12, 1e12)))};
    const auto day = time::floor<time::days>(moment);
    const time::year_month_day date(day);
    const time::hh_mm_ss clock(moment - day);
    return fmt::format("{:04}-{:02}-{:02}", int{date.year()}, unsigned{date.month()},
                       unsigned{date.day()}) +
           (moment == day && !format.in_utc
                ? ""
                : fmt::format("T{:02}:{:02}:{:02}{}", clock.hours().count(),
                              clock.minutes().count(), clock.seconds().count(),
                              format.in_utc ? "Z" : ""));
  }

  std::string_view Text(std::string& buffer) const {
    if (is_null()) return "";
    switch (format.meaning) {
      case Format::kBoolean:
        return Bit(array.buffers[1], at) ? "True" : "False";
      case Format::kSigned:
        return buffer = std::to_string(Integer());
      case Format::kUnsigned:
        return buffer = std::to_string(static_cast<uint64_t>(Integer()));
      case Format::kText: {
        const int64_t begin = Integer(), end = Value{format, array, at + 1}.Integer();
        return begin == end ? ""
                            : std::string_view(static_cast<const char*>(array.buffers[2]) + begin,
                                               end - begin);
      }
      case Format::kTextView:
        return Viewed();
      case Format::kDate:
        return buffer = DateText();
      case Format::kDuration:
        return buffer = DurationText(static_cast<double>(Integer()) / format.unit);
      default:
        return format.meaning == Format::kReal && format.bytes < 8
                   ? NumberText(static_cast<float>(Number()), buffer)
                   : NumberText(Number(), buffer);
    }
  }
};

struct Batches {
  std::vector<std::shared_ptr<Array>> arrays;
  std::vector<int64_t> starts{0};  // The first row of each, and then the number of rows.
};

class Column : public FrameColumn {
 public:
  Column(std::shared_ptr<const Batches> batches, int64_t index, Format values,
         std::optional<Format> codes)
      : batches_(std::move(batches)), index_(index), values_(values), codes_(codes) {}

  int64_t size() const override { return batches_->starts.back(); }
  Type type() const override {
    switch (values_.meaning) {
      case Format::kSigned:
      case Format::kUnsigned:
      case Format::kReal:
      case Format::kDecimal:
        return Type::kNumber;
      case Format::kText:
      case Format::kTextView:
        return Type::kText;
      default:
        return Type::kOther;
    }
  }
  bool is_categorical() const override { return codes_.has_value(); }
  double Number(int64_t row) const override { return At(row).Number(); }
  std::optional<ColumnValues> Borrow() const override {
    if (codes_ || batches_->arrays.size() != 1 || size() == 0) return std::nullopt;
    const bool real = values_.meaning == Format::kReal;
    if (!real && values_.meaning != Format::kSigned) return std::nullopt;
    if (values_.bytes == 8) return real ? BorrowAs<double>() : BorrowAs<int64_t>();
    if (values_.bytes == 4) return real ? BorrowAs<float>() : BorrowAs<int32_t>();
    return std::nullopt;
  }
  std::string_view Text(int64_t row, std::string& buffer) const override {
    return At(row).Text(buffer);
  }

 private:
  // Arrow lets a null's slot hold anything. One that came from pandas holds NaN.
  template <class T>
  std::optional<ColumnValues> BorrowAs() const {
    const auto [format, array, first] = At(0);
    if (reinterpret_cast<uintptr_t>(array.buffers[1]) % alignof(T) != 0) return std::nullopt;
    const std::span numbers(static_cast<const T*>(array.buffers[1]) + first, size());
    for (int64_t row = 0; array.buffers[0] != nullptr && row < size(); ++row) {
      if (!Bit(array.buffers[0], first + row) && !std::isnan(numbers[row])) return std::nullopt;
    }
    return ColumnValues(numbers, batches_);
  }

  Value At(int64_t row) const {
    static constexpr Format kNothing;
    const auto start = std::ranges::upper_bound(batches_->starts, row) - 1;
    const Array& batch = *batches_->arrays[start - batches_->starts.begin()];
    const Array& array = *batch.children[index_];
    const int64_t at = row - *start + batch.offset + array.offset;
    if (!codes_) return {values_, array, at};
    const Value code{*codes_, array, at};
    if (code.is_null() || code.Integer() < 0 || code.Integer() >= array.dictionary->length)
      return {kNothing, array, at};
    return {values_, *array.dictionary, array.dictionary->offset + code.Integer()};
  }

  std::shared_ptr<const Batches> batches_;
  int64_t index_;
  Format values_;
  std::optional<Format> codes_;  // If the values are in a dictionary.
};

}  // namespace arrow_abi

std::vector<Frame::NamedColumn> ReadArrowStream(void* given) {
  namespace abi = arrow_abi;
  auto& source = *static_cast<abi::Stream*>(given);
  if (source.release == nullptr) Fail("the Arrow stream has been read already");
  const auto stream = abi::Owned(source);
  source.release = nullptr;
  const auto check = [&](int status) {
    if (status == 0) return;
    const char* why = stream->get_last_error(stream.get());
    Fail("the Arrow stream cannot be read: {}", why != nullptr ? why : std::strerror(status));
  };
  const auto schema = abi::Owned<abi::Schema>();
  check(stream->get_schema(stream.get(), schema.get()));
  if (std::string_view(schema->format) != "+s")
    Fail("the Arrow stream is of one column, and not of a table");

  const auto batches = std::make_shared<abi::Batches>();
  for (;;) {
    auto batch = abi::Owned<abi::Array>();
    check(stream->get_next(stream.get(), batch.get()));
    if (batch->release == nullptr) break;
    batches->starts.push_back(batches->starts.back() + batch->length);
    batches->arrays.push_back(std::move(batch));
  }
  std::vector<Frame::NamedColumn> columns;
  for (int64_t c = 0; c < schema->child_count; ++c) {
    const abi::Schema& field = *schema->children[c];
    const std::string name = field.name != nullptr ? field.name : "";
    const char* type = field.dictionary != nullptr ? field.dictionary->format : field.format;
    const std::optional<abi::Format> values = abi::FormatOf(type);
    if (!values) {
      Warn(
          "column {} has the Arrow type {}, which is no number, text, time or boolean; its values "
          "count as missing",
          Shown(name), Shown(type));
    }
    columns.push_back(
        {name, std::make_unique<abi::Column>(
                   batches, c, values.value_or(abi::Format()),
                   field.dictionary != nullptr ? abi::FormatOf(field.format) : std::nullopt)});
  }
  return columns;
}

}  // namespace lamina
