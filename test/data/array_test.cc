#include <cmath>
#include <numeric>

#include "data/array_file.h"
#include "data/feed.h"
#include "data/hold_out.h"
#include "runtime/shuffle.h"
#include "support/fixtures.h"
#include "train/planned_job.h"

namespace lamina::test {
namespace {

using namespace std::string_literals;

std::string Npy(const std::string& dict, const std::string& data) {
  return "\x93NUMPY\x01\x00"s + static_cast<char>(dict.size()) + '\0' + dict + data;
}

const std::string kIdxBytes = "\0\0\x08\x02\0\0\0\x02\0\0\0\x03\1\2\3\4\5\6"s;

class Arrays : public FolderTest {
 protected:
  static Blob Read(const std::string& bytes) {
    WriteBytes("array", bytes);
    return ArrayFile("array").Read(DType::kFloat32);
  }
  static std::string ErrorFor(const std::string& bytes) {
    return ErrorOf([&] { Read(bytes); });
  }
};

TEST_F(Arrays, ReadAlikeInEveryForm) {
  const Blob expected = Blob::From<float>({2, 3}, {1, 2, 3, 4, 5, 6});
  for (const std::string& bytes :
       {kIdxBytes, Gzip(kIdxBytes),
        Gzip(kIdxBytes.substr(0, 5)) + Gzip(kIdxBytes.substr(5)) + "\0\0"s,
        "\0\0\x0B\x02\0\0\0\x02\0\0\0\x03\0\1\0\2\0\3\0\4\0\5\0\6"s,
        Npy("{'descr': '|i1', 'fortran_order': True, 'shape': (2, 3), }", "\1\4\2\5\3\6"),
        Gzip(Npy(R"({"shape":(2L,3L),"fortran_order":False,"descr":">u2"})",
                 "\0\1\0\2\0\3\0\4\0\5\0\6"s)),
        Npy("{'descr': '<f2', 'fortran_order': False, 'shape': (2, 3)}",
            "\0\x3C\0\x40\0\x42\0\x44\0\x45\0\x46"s)}) {
    EXPECT_TRUE(Near(Read(bytes), expected, 0));
  }
  for (const DType dtype : {DType::kFloat64, DType::kFloat32, DType::kInt64, DType::kUInt8}) {
    WriteNpy("written.npy", expected.As(dtype));
    EXPECT_TRUE(Near(ArrayFile("written.npy").Read(DType::kFloat32), expected, 0));
  }
}

TEST_F(Arrays, ThatAreDamagedAreRefusedByName) {
  EXPECT_EQ(ErrorFor(""), "array: the file is empty");
  EXPECT_THAT(ErrorFor("1,2,3\n"), HasSubstr("neither an IDX nor a .npy"));
  EXPECT_THAT(ErrorFor("PK\x03\x04"), HasSubstr(".npz"));
  EXPECT_THAT(ErrorFor(kIdxBytes + "x"), Mentions("18 bytes", "has 19"));
  EXPECT_THAT(ErrorFor(Gzip(kIdxBytes.substr(0, 17))), HasSubstr("cut short"));
  EXPECT_THAT(ErrorFor(Gzip("\0\0\x08\x02\x7F\0\0\0\0\0\0\x03"s)),
              HasSubstr("cannot unpack to that"));
  EXPECT_THAT(ErrorFor(Npy("{'descr': '|O', 'fortran_order': False, 'shape': (1,)}", "")),
              HasSubstr("type |O"));
  EXPECT_THAT(ErrorOf([] { ArrayFile("missing.npy"); }), Mentions("missing.npy", "No such file"));
  EXPECT_THAT(ErrorOf([] { ArrayFile("."); }), HasSubstr("folder"));
  WriteNpy("whole.npy", RandomBlob({3, 2}, 0));
  for (const std::string& whole :
       {ReadBytes("whole.npy"), kIdxBytes, Gzip(ReadBytes("whole.npy"))}) {
    for (size_t length = 0; length < whole.size(); ++length) {
      EXPECT_THAT(ErrorFor(whole.substr(0, length)), testing::StartsWith("array: ")) << length;
    }
  }
}

class Feeds : public FolderTest {
 protected:
  static std::string ErrorFor(const Blob& features, const Blob& labels) {
    const Job job = ToyJob();
    WriteNpy("test_x.npy", features);
    WriteNpy("test_y.npy", labels);
    return ErrorOf([&] { PlannedJob(job, {"cpu"}).ReadData(); });
  }
};

TEST_F(Feeds, RefuseLabelsOutOfRange) {
  EXPECT_THAT(ErrorFor(Blob({3, 6}), Blob::From<int64_t>({3}, {0, 1, 3})),
              Mentions("test_y.npy", "row 3", "label 3", "[0, 2]"));
  EXPECT_THAT(ErrorFor(Blob({3, 6}), Blob::From<int32_t>({3}, {0, -1, 2})),
              Mentions("row 2", "label -1", "[0, 2]"));
  EXPECT_THAT(ErrorFor(Blob({1, 6}), Blob::From<int64_t>({1}, {int64_t{1} << 32})),
              Mentions("row 1", "4294967296"));
}

TEST_F(Feeds, RefuseValuesThatAreNotFinite) {
  const Blob labels({2}, DType::kUInt8);
  const Blob x({2, 6}, DType::kFloat64);
  x.data<double>()[9] = NAN;
  EXPECT_THAT(ErrorFor(x, labels), Mentions("test_x.npy", "row 2, column 4", "nan"));
  x.data<double>()[9] = 1e39;
  EXPECT_THAT(ErrorFor(x, labels), Mentions("test_x.npy", "row 2, column 4", "1e+39"));
}

TEST_F(Feeds, RefuseShapesThatDisagree) {
  EXPECT_THAT(ErrorFor(Blob({3, 6}), Blob({2}, DType::kUInt8)), Mentions("3 rows", "[2]"));
  EXPECT_THAT(ErrorFor(Blob({3, 7}), Blob({3}, DType::kUInt8)),
              Mentions("\"fc1\"", "[12, 7]", "[12, 6]"));
  EXPECT_THAT(ErrorFor(Blob({0, 6}), Blob({0}, DType::kUInt8)), HasSubstr("no data"));
}

TEST(Permutations, HoldEveryPositionOnce) {
  for (const int64_t size : {1, 2, 3, 64, 65, 1000, 4097}) {
    std::vector<int> hits(size);
    for (int64_t i = 0; i < size; ++i) ++hits.at(Permutation(Random(size), size)[i]);
    EXPECT_THAT(hits, testing::Each(1));
  }
}

TEST(Permutations, AreUniformInPairs) {
  constexpr int kSize = 10;
  constexpr int kEach = 300;
  std::vector<double> counts(size_t{kSize} * kSize);
  for (int epoch = 0; epoch < kEach * kSize * (kSize - 1); ++epoch) {
    const Permutation order(Random(7).Fork(epoch), kSize);
    ++counts[order[0] * kSize + order[1]];
  }
  double chi_squared = 0;
  for (int i = 0; i < kSize * kSize; ++i) {
    if (i / kSize != i % kSize) chi_squared += std::pow(counts[i] - kEach, 2) / kEach;
  }
  EXPECT_LT(chi_squared, 140);  // With 89 degrees of freedom, once in 2,000 times.
}

TEST(HoldingOut, PartsTheRowsAndLeavesTheCallersAlone) {
  std::vector<int32_t> numbers(20);
  std::iota(numbers.begin(), numbers.end(), 0);
  const Dataset original{Blob::From({20}, numbers).As(DType::kFloat32), Blob::From({20}, numbers)};
  Dataset kept = original;
  const Dataset held = HoldOut(kept, PickHeldOut(kept.features.shape()[0], 5, Random(1)));
  EXPECT_EQ(held.features.ToVector<int32_t>(), held.labels.ToVector<int32_t>());
  std::vector<int32_t> all = kept.features.ToVector<int32_t>();
  EXPECT_EQ(all, kept.labels.ToVector<int32_t>());
  EXPECT_EQ(all.size(), 15);
  for (const int32_t number : held.labels.ToVector<int32_t>()) all.push_back(number);
  EXPECT_THAT(all, testing::UnorderedElementsAreArray(numbers));
  EXPECT_EQ(original.labels.ToVector<int32_t>(), numbers);
}

}  // namespace
}  // namespace lamina::test
