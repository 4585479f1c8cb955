#include <cmath>

#include "base/text.h"
#include "runtime/convert.h"
#include "runtime/gpu_spec.h"
#include "support/fixtures.h"

namespace lamina::test {
namespace {

using Blobs = DeviceTest;
LAMINA_ON_EACH_DEVICE(Blobs);

TEST_P(Blobs, ShareMemoryAsViewsAndCopyOnlyWhenAsked) {
  const Blob blob = Blob::From<float>({3, 2}, {1, 2, 3, 4, 5, 6}).To(device());
  const Blob copy = blob.To(device());
  blob.Rows(1, 1).Zero();
  EXPECT_THAT(blob.Reshaped({6}).ToVector<int32_t>(), ElementsAre(1, 2, 0, 0, 5, 6));
  EXPECT_THAT(copy.As(DType::kFloat16).ToVector<double>(), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(Blob({2}, DType::kInt64, device()).ToVector<int64_t>(), ElementsAre(0, 0));
}

TEST(Blob, RefusesWhatDoesNotFit) {
  const Blob blob({3, 2});
  EXPECT_THAT(ErrorOf([&] { blob.data<double>(); }), Mentions("fp32", "fp64"));
  EXPECT_THAT(ErrorOf([&] { blob.Rows(2, 2); }), HasSubstr("outside"));
  EXPECT_THAT(ErrorOf([&] { blob.Reshaped({5}); }), Mentions("[3, 2]", "[5]"));
  EXPECT_THAT(ErrorOf([&] { blob.CopyFrom(Blob({5})); }), Mentions("[3, 2]", "[5]"));
  EXPECT_THAT(ErrorOf([] { Shape({1 << 30, 1 << 30, 1 << 30}); }), HasSubstr("2^48"));
  EXPECT_THAT(ErrorOf([] { Shape({2, -1}); }), HasSubstr("negative"));
}

using Emulation = FolderTest;

TEST_F(Emulation, AnUnknownCardIsAnErrorOnEveryDevice) {
  WriteBytes("toy.conf", ToyJobText());
  for (const std::string device : {"auto", "cpu", "gpu"}) {
    const Outcome outcome =
        Shell("LAMINA_EMULATE_GPU=rtx9999 lamina check toy.conf --device " + device);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, Mentions("rtx9999", "t4, a100, rtx3060, rtx4090, rtx5070"));
  }
}

TEST_F(Emulation, NeedsACardThatIsNoSmaller) {
  const GpuSpec l4{"L4", 89, 58, 101376, 1, int64_t{22} << 30};
  EXPECT_THAT(ErrorOf([&] {
                HeldTo(l4, {"wide", 89, 128, 101376});
              }),
              Mentions("128 multiprocessors", "L4 has only 58"));
  EXPECT_THAT(ErrorOf([&] { HeldTo(l4, {"roomy", 80, 20, 166912}); }), HasSubstr("shared memory"));
  EXPECT_THAT(ErrorOf([&] { HeldTo(l4, {"new", 120, 20, 101376}); }), HasSubstr("architecture"));
  const GpuSpec held = HeldTo(l4, {"T4", 75, 40, 65536, 1, int64_t{30} << 30});
  EXPECT_EQ(held.name, "T4, emulated on L4");
  EXPECT_EQ(held.memory_bytes, l4.memory_bytes);
  EXPECT_FALSE(held.has_ampere_kernels());
}

TEST(HalfTypes, RoundToNearestEven) {
  for (uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const float low = Widen(Float16{bits});
    const float middle = (low + Widen(Float16{static_cast<uint16_t>(bits + 1)})) / 2;
    ASSERT_EQ(ToFloat16(-low).bits, bits | 0x8000);
    ASSERT_EQ(ToFloat16(middle).bits, bits + bits % 2);
    ASSERT_EQ(ToFloat16(std::nextafter(middle, 0.0F)).bits, bits);
    ASSERT_EQ(ToFloat16(std::nextafter(middle, INFINITY)).bits, bits + 1);
  }
  EXPECT_EQ(Widen(Float16{0x7BFF}), 65504);
  EXPECT_EQ(Widen(Float16{1}), 0x1p-24);
  EXPECT_EQ(Widen(ToFloat16(65520)), INFINITY);
  EXPECT_TRUE(std::isnan(Widen(ToFloat16(NAN))));
  EXPECT_EQ(Widen(ToBFloat16(257)), 256);
  EXPECT_EQ(Widen(ToBFloat16(259)), 260);
  EXPECT_TRUE(std::isnan(Widen(ToBFloat16(NAN))));
}

// Files and resumed runs depend on these staying as they are.
TEST(RandomNumbers, AreSplitMix64AndXxHash) {
  EXPECT_EQ(Random(0).Bits(0), 0xE220A8397B1DCDAF);
  EXPECT_EQ(Random(0).Bits(1), 0x6E789E6AA1B965F4);
  EXPECT_EQ(StableHash(""), 0xEF46DB3751D8E999);
}

TEST(Text, ReadsAsPeopleWriteIt) {
  EXPECT_EQ(FormatCount(-1234567), "-1,234,567");
  EXPECT_EQ(FormatBytes(999'960), "1.0 MB");
  EXPECT_EQ(FormatSeconds(3725), "1 h 02 min");
  EXPECT_EQ(Plural(2, "class"), "2 classes");
  EXPECT_EQ(Suggest("lable", {"table", "label"}), "; did you mean \"table\"?");
  EXPECT_EQ(Suggest("zzzzzz", {"a", "b"}), "; the choices are: a, b");
}

TEST(Registries, RefuseANameTwice) {
  struct Idle : NeuronLayer {
    void Setup(const LayerProto&, SetupContext&) override {}
    void ComputeFeature(Phase, const Pass&) override {}
    void ComputeGradient(const Pass&) override {}
  };
  Registry added;
  added.Add<Idle>("idle");
  added.Add<Idle>("kReLU");
  EXPECT_THAT(ErrorOf([&] { Registry::Global().Merge(added, "mine.so"); }),
              Mentions("kReLU", "already"));
  EXPECT_EQ(Registry::Global().Find<Layer>("idle"), nullptr);
}

}  // namespace
}  // namespace lamina::test
