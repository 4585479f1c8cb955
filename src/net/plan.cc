#include "net/plan.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/bf16_gemm.h"
#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "layers/fusion.h"

namespace lamina {
namespace {

// A CPU keeps its tensors in fp32, and rounds only the operands of GEMMs and convolutions.
bool RoundsToBf16(const Job& job, const Device& device) {
  return job.proto().precision() == kBF16 && device.kind() == DeviceKind::kCpu &&
         cpu::BestBf16Unit() != cpu::Bf16Unit::kNone;
}

DType TypeFor(const Job& job, const Device& device) {
  const Precision precision = job.proto().precision();
  if (RoundsToBf16(job, device)) return DType::kFloat32;
  if (precision == kFP64) return DType::kFloat64;
  if (precision != kBF16 && precision != kFP16) return DType::kFloat32;
  const DType half = precision == kBF16 ? DType::kBFloat16 : DType::kFloat16;
  if (device.Computes(half)) return half;
  Warn("{}: {} has no {}, so the job runs in fp32", job.Where("precision"), device.name(),
       NameOf(half));
  return DType::kFloat32;
}

}  // namespace

std::vector<std::string> PassNames() {
  // A job that names a GPU's fusion must also run where the GPU module is not loaded.
  std::vector<std::string> known{
      kFusePass,         kFuseFormulaPass, kFuseUpdatePass, kFuseSumPass,      kBranchPass,
      kReuseMemoryPass,  kCapturePass,     kLibrariesPass,  kMicrokernelPass,  kMlpFusion,
      kRecurrenceFusion, kResidualFusion,  kPersistentPass, kNormAndPoolFusion};
  for (const DeviceKind device : {DeviceKind::kCpu, DeviceKind::kGpu}) {
    for (const std::string& name : Registry::Global().Names<Fusion>(device)) {
      if (std::ranges::count(known, name) == 0) known.push_back(name);
    }
  }
  return known;
}

PlanOptions OptionsFor(const Job& job, Device& device) {
  const JobProto& conf = job.proto();
  PlanOptions options{{.device = &device,
                       .dtype = TypeFor(job, device),
                       .allows_tf32 = conf.precision() != kFP32 && conf.precision() != kFP64,
                       .allows_bf16 = RoundsToBf16(job, device),
                       .seed = conf.seed()}};
  const std::vector<std::string> known = PassNames();
  for (int i = 0; i < conf.disable_pass_size(); ++i) {
    const std::string& pass = conf.disable_pass(i);
    if (std::count(known.begin(), known.end(), pass) == 0) {
      Fail("{}: unknown pass \"{}\"{}", job.Where(fmt::format("disable_pass[{}]", i)), pass,
           Suggest(pass, known));
    }
    options.disabled.insert(pass);
  }
  if (conf.precision() == kFP64) options.disabled.insert(kFusePass);
  options.setting.libraries = options.Enabled(kLibrariesPass);
  options.setting.microkernel = options.Enabled(kMicrokernelPass);
  options.setting.autotune = conf.autotune();
  return options;
}

bool Node::computes() const {
  const auto& all = declared.outputs;
  return all.empty() || !declared.metrics.empty() ||
         std::any_of(all.begin(), all.end(), [](const auto& output) { return !output.view_of; });
}

bool Node::starts_gradient() const {
  return spec->role == Role::kLoss ||
         (spec->role == Role::kOther &&
          std::count(declared.metrics.begin(), declared.metrics.end(), "loss") > 0);
}

int Plan::Add(Tensor tensor) {
  const int id = static_cast<int>(tensors.size());
  if (tensor.root == kNoTensor) tensor.root = id;
  tensors.push_back(std::move(tensor));
  return id;
}

int Plan::AddView(int of, const Shape& shape) {
  Tensor view = tensors[of];
  view.spec.shape = shape;
  return Add(std::move(view));
}

}  // namespace lamina
