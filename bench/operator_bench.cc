// Times Lamina's operators and cuDNN's softmax, for bench/operators.py.
//
//   operator_bench DEVICE
//
// Each line of standard input is "OPERATOR TYPE EXTENT...", and gets a line of microseconds:
// forward, then the gradient. Softmaxes run along axis 1, and traces over the last two axes.
#include <algorithm>
#include <iostream>
#include <iterator>
#include <sstream>

#include "base/fail.h"
#include "lamina/operators.h"
#include "net/lone_layer.h"
#include "runtime/timing.h"

namespace lamina {
namespace {

// One block of normal numbers, repeated.
void FillRandomly(const Blob& blob) {
  const Blob flat = blob.Reshaped({blob.size()});
  std::vector<float> block(std::min<int64_t>(flat.size(), 1'000'003));
  for (size_t i = 0; i < block.size(); ++i) block[i] = static_cast<float>(Random(0).Normal(i));
  const Blob values = Blob::From({std::ssize(block)}, block).As(blob.dtype()).To(blob.device());
  for (int64_t at = 0; at < flat.size(); at += values.size()) {
    const int64_t count = std::min(values.size(), flat.size() - at);
    flat.Rows(at, count).CopyFrom(values.Rows(0, count));
  }
}

std::pair<double, double> TimeCudnn(const BlobSpec& spec, Device& device) {
  const LoneLayer layer(ParseLayer("type: kCudnnSoftmax softmax_conf { axis: 1 }"), {spec},
                        {.device = &device, .dtype = spec.dtype});
  FillRandomly(*layer.blobs().sources[0]);
  FillRandomly(*layer.blobs().output_grads[0]);
  const double forward = TimeAlone(device, [&] { layer.Enqueue(false); });
  return {forward, TimeAlone(device, [&] { layer.Enqueue(true); })};
}

std::pair<double, double> Time(const std::string& name, const BlobSpec& spec, Device& device) {
  if (name == "cudnn-softmax") return TimeCudnn(spec, device);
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
    const Shape shape(std::vector<int64_t>(std::istream_iterator<int64_t>(words), {}));
    const auto [forward, gradient] =
        Time(name, {shape, type == "fp16" ? DType::kFloat16 : DType::kFloat32}, device);
    std::cout << forward << ' ' << gradient << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
