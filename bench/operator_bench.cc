// Times Lamina's operators, cuDNN's softmax and some formulas, for bench/operators.py and
// formulas.py, and convolutions for convolutions.py.
//
//   operator_bench DEVICE
//
// Each line of standard input is "OPERATOR TYPE EXTENT...", and gets a line of microseconds:
// forward, then the gradient. Softmaxes run along axis 1, and traces over the last two axes. A
// convolution's extents are those of its source, then filters, kernel, stride, pad, dilation and
// groups.
#include <algorithm>
#include <iostream>
#include <iterator>
#include <map>
#include <sstream>

#include "base/fail.h"
#include "lamina/operators.h"
#include "net/lone_layer.h"
#include "runtime/timing.h"

namespace lamina {
namespace {

// One block of normal numbers, repeated.
void FillRandomly(const Blob& blob, uint64_t seed = 0) {
  const Blob flat = blob.Reshaped({blob.size()});
  std::vector<float> block(std::min<int64_t>(flat.size(), 100'003));
  for (size_t i = 0; i < block.size(); ++i) block[i] = static_cast<float>(Random(seed).Normal(i));
  const Blob values = Blob::From({std::ssize(block)}, block).As(blob.dtype()).To(blob.device());
  for (int64_t at = 0; at < flat.size(); at += values.size()) {
    const int64_t count = std::min(values.size(), flat.size() - at);
    flat.Rows(at, count).CopyFrom(values.Rows(0, count));
  }
}

// The layers that are timed, and their numbers of sources. `{}` is the size of the last axis.
const std::map<std::string, std::pair<std::string, int>> kLayers{
    {"cudnn-softmax", {"type: kCudnnSoftmax softmax_conf {{ axis: 1 }}", 1}},
    {"swish",
     {"type: kFormula formula_conf {{ expression: 'x * sigmoid(beta * x)' "
      "learn {{ name: 'beta' shape: {} }} }}",
      1}},
    {"swiglu",
     {"type: kFormula formula_conf {{ input: ['g', 'u'] expression: 'silu(g) * u' }}", 2}},
    {"rms-norm",
     {"type: kFormula formula_conf {{ expression: 'x * rsqrt(mean(x * x, -1) + 1e-5) * w' "
      "learn {{ name: 'w' shape: {} }} }}",
      1}},
    {"huber",
     {"type: kFormulaLoss formula_conf {{ "
      "expression: 'e = abs(x - y); where(e < 1, e * e / 2, e - 0.5)' }}",
      2}}};

void FillOperands(const LoneLayer& layer) {
  uint64_t seed = 0;
  for (const auto& blobs :
       {layer.blobs().sources, layer.blobs().params, layer.blobs().output_grads}) {
    for (const std::optional<Blob>& blob : blobs) FillRandomly(*blob, seed++);
  }
}

// The name says how it runs: "conv" as a job does, or "conv-cudnn", "conv-own" or "conv-autotuned".
std::pair<double, double> TimeConvolution(const std::string& name, const std::vector<int64_t>& n,
                                          DType dtype, Device& device) {
  if (n.size() != 10) Fail("a convolution needs 10 numbers");
  LoneLayer layer(
      ParseLayer(fmt::format(
          "type: {} convolution_conf {{ num_filters: {} kernel: {} stride: {} "
          "pad: {} dilation: {} groups: {} bias_term: false }}",
          name == "conv-cudnn" || name == "conv-autotuned" ? "kCudnnConv" : "kConvolution", n[4],
          n[5], n[6], n[7], n[8], n[9])),
      {{{n[0], n[1], n[2], n[3]}, dtype}},
      {.device = &device,
       .dtype = dtype,
       .allows_tf32 = true,
       .libraries = name != "conv-own",
       .autotune = name == "conv-autotuned"});
  if (n[1] <= 4) layer.SkipSourceGradient(0);  // These are the images themselves.
  FillOperands(layer);
  const double forward = TimeBriefly(device, [&] { layer.Enqueue(false); });
  return {forward, TimeBriefly(device, [&] { layer.Enqueue(true); })};
}

std::pair<double, double> TimeLayer(const std::string& name, const BlobSpec& spec, Device& device) {
  const auto& [text, sources] = kLayers.at(name);
  LoneLayer layer(ParseLayer(fmt::format(fmt::runtime(text), spec.shape[-1])),
                  std::vector(sources, spec), {.device = &device, .dtype = spec.dtype});
  if (layer.blobs().outputs.empty()) layer.SkipSourceGradient(1);  // A loss's targets.
  FillOperands(layer);
  const double forward = TimeAlone(device, [&] { layer.Enqueue(false); });
  return {forward, TimeAlone(device, [&] { layer.Enqueue(true); })};
}

std::pair<double, double> Time(const std::string& name, const BlobSpec& spec, Device& device) {
  if (kLayers.contains(name)) return TimeLayer(name, spec, device);
  const Blob x(spec, device);
  FillRandomly(x);
  const Blob y = name == "trace" ? Trace(x, 0, -2, -1) : x.To(device);
  const Blob dx(spec, device);
  const auto both = [&](const std::function<void()>& forward,
                        const std::function<void()>& gradient) {
    const double first = TimeAlone(device, forward);
    return std::pair(first, TimeAlone(device, gradient));
  };
  if (name == "softmax")
    return both([&] { Softmax(x, 1, y); }, [&] { SoftmaxGradient(y, x, 1, dx); });
  if (name == "log-softmax")
    return both([&] { LogSoftmax(x, 1, y); }, [&] { LogSoftmaxGradient(y, x, 1, dx); });
  if (name == "soft-relu")
    return both([&] { SoftRelu(x, 40, y); }, [&] { SoftReluGradient(x, y, 40, dx); });
  if (name != "trace") Fail("unknown operator {}", name);
  return both([&] { Trace(x, 0, -2, -1, y); }, [&] { TraceGradient(x.shape(), y, 0, -2, -1, dx); });
}

}  // namespace
}  // namespace lamina

int main(int argc, char** argv) try {
  using namespace lamina;
  Device& device = OpenDevice(argc > 1 ? argv[1] : "auto");
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    std::string name;
    std::string type;
    words >> name >> type;
    const std::vector<int64_t> extents(std::istream_iterator<int64_t>(words), {});
    const DType dtype = type == "fp16"   ? DType::kFloat16
                        : type == "bf16" ? DType::kBFloat16
                                         : DType::kFloat32;
    const auto [forward, gradient] = name.starts_with("conv")
                                         ? TimeConvolution(name, extents, dtype, device)
                                         : Time(name, {Shape(extents), dtype}, device);
    std::cout << forward << ' ' << gradient << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
