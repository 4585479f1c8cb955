// Each buffer has its exact size, so that a sanitizer sees any read past its end. The Python tests
// read the streams of real producers.
#include "table/arrow_stream.h"

#include <cerrno>
#include <cstring>

#include "support/fixtures.h"
#include "table/arrow_abi.h"

namespace lamina::test {
namespace {

using Buffer = std::vector<char>;

template <class T>
Buffer BufferOf(std::initializer_list<T> values) {
  Buffer bytes(values.size() * sizeof(T));
  std::memcpy(bytes.data(), std::data(values), bytes.size());
  return bytes;
}

// A table of one column, whose batch comes twice.
class ArrowProducer {
 public:
  ArrowProducer(const char* format, int64_t rows, std::vector<Buffer> buffers, int64_t offset = 0)
      : buffers_(std::move(buffers)) {
    for (const Buffer& buffer : buffers_)
      pointers_.push_back(buffer.empty() ? nullptr : buffer.data());
    field_.format = format;
    field_.name = "c";
    column_.length = rows;
    column_.offset = offset;
    column_.buffers = pointers_.data();
  }

  void UseDictionary(ArrowProducer& values) {
    field_.dictionary = &values.field_;
    column_.dictionary = &values.column_;
  }

  std::vector<Frame::NamedColumn> Read() {
    arrow_abi::Stream stream{GetSchema, GetNext, [](arrow_abi::Stream*) { return "it broke"; },
                             Release<arrow_abi::Stream>, this};
    ++unreleased;
    return ReadArrowStream(&stream);
  }

  std::vector<std::string> Texts() {
    const auto columns = Read();
    std::vector<std::string> texts;
    std::string buffer;
    EXPECT_EQ(columns[0].values->size(), 2 * column_.length);
    for (int64_t row = column_.length; row < columns[0].values->size(); ++row)
      texts.emplace_back(columns[0].values->Text(row, buffer));
    return texts;
  }

  int unreleased = 0;
  int status_at_end = 0;

 private:
  template <class Struct>
  static ArrowProducer& Of(Struct* own) {
    return *static_cast<ArrowProducer*>(own->producers_own);
  }
  template <class Struct>
  static void Release(Struct* own) {
    --Of(own).unreleased;
    own->release = nullptr;
  }
  static int GetSchema(arrow_abi::Stream* stream, arrow_abi::Schema* schema) {
    ArrowProducer& own = Of(stream);
    *schema = {"+s", "", nullptr, 0, 1, &own.fields_, nullptr, Release<arrow_abi::Schema>, &own};
    ++own.unreleased;
    return 0;
  }
  static int GetNext(arrow_abi::Stream* stream, arrow_abi::Array* batch) {
    ArrowProducer& own = Of(stream);
    if (own.batches_++ == 2) return own.status_at_end;
    *batch = {own.column_.length,        0,   0, 0, 1, nullptr, &own.columns_, nullptr,
              Release<arrow_abi::Array>, &own};
    ++own.unreleased;
    return 0;
  }

  std::vector<Buffer> buffers_;
  std::vector<const void*> pointers_;
  arrow_abi::Schema field_{};
  arrow_abi::Schema* fields_ = &field_;
  arrow_abi::Array column_{};
  arrow_abi::Array* columns_ = &column_;
  int batches_ = 0;
};

TEST(ArrowStreams, GiveNumbersWithTheirNullsAndOffsets) {
  EXPECT_THAT(ArrowProducer("s", 3, {{0b1011}, BufferOf<int16_t>({9, -2, 9, 7})}, 1).Texts(),
              ElementsAre("-2", "", "7"));
  EXPECT_THAT(ArrowProducer("L", 1, {{}, BufferOf<uint64_t>({UINT64_MAX})}).Texts(),
              ElementsAre("18446744073709551615"));
  EXPECT_THAT(ArrowProducer("e", 2, {{}, BufferOf<uint16_t>({0x3E00, 0xC000})}).Texts(),
              ElementsAre("1.5", "-2"));
  EXPECT_THAT(ArrowProducer("d:9,2", 2, {{}, BufferOf<int64_t>({125, 0, -50, -1})}).Texts(),
              ElementsAre("1.25", "-0.5"));
  EXPECT_THAT(ArrowProducer("b", 2, {{}, BufferOf<uint8_t>({0x80, 0})}, 7).Texts(),
              ElementsAre("True", "False"));
  EXPECT_THAT(ArrowProducer("n", 1, {}).Texts(), ElementsAre(""));
}

TEST(ArrowStreams, GiveTextsAndDates) {
  EXPECT_THAT(ArrowProducer("u", 3, {{}, BufferOf<int32_t>({0, 2, 2, 3}), {'a', 'b', 'c'}}).Texts(),
              ElementsAre("ab", "", "c"));
  EXPECT_THAT(
      ArrowProducer("vu", 2, {{}, BufferOf<int32_t>({1, 'x', 0, 0, 13, 0, 0, 1}), Buffer(14, 'y')})
          .Texts(),
      ElementsAre("x", std::string(13, 'y')));
  EXPECT_THAT(ArrowProducer("tdD", 2, {{}, BufferOf<int32_t>({-1, 365})}).Texts(),
              ElementsAre("1969-12-31", "1971-01-01"));
  EXPECT_THAT(ArrowProducer("tsm:UTC", 1, {{}, BufferOf<int64_t>({61000})}).Texts(),
              ElementsAre("1970-01-01T00:01:01Z"));
}

TEST(ArrowStreams, TakeACodeOutsideTheDictionaryAsMissing) {
  ArrowProducer values("u", 2, {{}, BufferOf<int32_t>({0, 1, 2}), {'a', 'b'}});
  ArrowProducer codes("c", 4, {{}, BufferOf<int8_t>({1, 0, 2, -1})});
  codes.UseDictionary(values);
  EXPECT_THAT(codes.Texts(), ElementsAre("b", "a", "", ""));
}

TEST(ArrowStreams, HoldTheBatchesAsLongAsTheColumnsAndReleaseAllAtAnError) {
  ArrowProducer sound("g", 1, {{}, BufferOf({0.5})});
  std::vector<Frame::NamedColumn> columns = sound.Read();
  EXPECT_EQ(columns[0].values->Number(1), 0.5);
  EXPECT_EQ(sound.unreleased, 2);
  columns.clear();
  EXPECT_EQ(sound.unreleased, 0);

  ArrowProducer broken("g", 1, {{}, BufferOf({0.5})});
  broken.status_at_end = EIO;
  EXPECT_THAT(ErrorOf([&] { broken.Read(); }), HasSubstr("it broke"));
  EXPECT_EQ(broken.unreleased, 0);
}

}  // namespace
}  // namespace lamina::test
