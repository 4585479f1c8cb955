#include "net/params.h"

#include "support/fixtures.h"

namespace lamina::test {
namespace {

// One layer's params, each of 100 numbers that start at 1.5.
class ParamGroups : public DeviceTest {
 protected:
  Param& Add(const std::string& name, Param::Update update, bool state = false) {
    const Declaration::Param declared{name, {100}, DefaultInit::Constant(1.5), state};
    Param& param = *store_.Resolve({{&layer_, 0, &declared}}, true)[0];
    param.update = update;
    return param;
  }

  LayerSpec layer_{};
  ParamStore store_{DType::kFloat32, 0};
};
LAMINA_ON_EACH_DEVICE(ParamGroups);

TEST_P(ParamGroups, LieTogetherWithTheUpdatedOnesFirst) {
  using enum Param::Update;
  using Kind = ParamGroup::Kind;
  const Param& frozen = Add("frozen", kNone);
  const Param& first = Add("first", kByUpdater);
  Add("state", kNone, true);
  Param& local = Add("local", kNone, true);
  local.drifts = true;
  Add("in_gemm", kInGemm);
  Add("by_layer", kByLayer);
  const Param& second = Add("second", kByUpdater);
  store_.LayOut();
  store_.Allocate(device());

  std::vector<Kind> kinds;
  int64_t end = 0;
  for (const ParamGroup& group : store_.groups()) {
    kinds.push_back(group.kind);
    EXPECT_EQ(group.offset, end);
    EXPECT_EQ(group.params[0]->offset, end);
    end += group.size;
  }
  EXPECT_THAT(kinds, ElementsAre(Kind::kByUpdater, Kind::kByLayer, Kind::kInGemm, Kind::kLocalState,
                                 Kind::kState, Kind::kFrozen));
  EXPECT_THAT(store_.groups().front().params, ElementsAre(&first, &second));
  EXPECT_THAT(store_.groups().back().params, ElementsAre(&frozen));
  EXPECT_EQ(store_.values().size(), end);
  EXPECT_EQ(store_.grads().size(), 2 * 128);
  EXPECT_EQ(store_.optimizer_state_spec().shape.size(), 3 * 128);
  EXPECT_EQ(store_.drifting().raw(), store_.Value(local).raw());
  EXPECT_EQ(store_.drifting().size(), 128);
}

TEST_P(ParamGroups, StoreEachParamInItsOwnType) {
  Param& narrow = Add("narrow", Param::Update::kNone);
  narrow.dtype = DType::kBFloat16;
  const Param& wide = Add("wide", Param::Update::kNone);
  store_.LayOut();
  store_.Allocate(device());
  store_.Initialize();

  ASSERT_EQ(store_.groups().size(), 2);
  EXPECT_EQ(store_.values().bytes(), 512 + 256);
  const NamedBlobs values = store_.Named(store_.values().To(Cpu()));
  for (const Param* param : {&std::as_const(narrow), &wide}) {
    EXPECT_EQ(values.at(param->name).dtype(), param->dtype);
    EXPECT_EQ(values.at(param->name).ToVector<float>(), std::vector<float>(100, 1.5F));
  }
}

}  // namespace
}  // namespace lamina::test
