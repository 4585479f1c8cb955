#include "backends/cpu/kernels.h"

namespace lamina {
namespace {

class CpuOperators : public Operators {
 public:
  void Convert(const Blob& from, const Blob& to) const override {
    to.CopyFrom(from.As(to.dtype()));
  }
  void Add(const Blob& a, const Blob& b, const Blob& sum) const override { cpu::Add(a, b, sum); }
  void Activate(const Activation& f, const Blob& x, const Blob& y) const override {
    cpu::Activate(f, x, y);
  }
  void ActivationGradient(const Activation& f, const Blob& kept, const Blob& dy,
                          const Blob& dx) const override {
    cpu::ActivationGradient(f, kept, dy, dx);
  }
  void Softmax(const SoftmaxTask& task, const Blob& x, const Blob& y) const override {
    cpu::Softmax(task, x, y);
  }
  void SoftmaxGradient(const SoftmaxTask& task, const Blob& y, const Blob& dy,
                       const Blob& dx) const override {
    cpu::SoftmaxGradient(task, y, dy, dx);
  }
  void Trace(const TraceTask& task, const Blob& x, const Blob& y) const override {
    cpu::Trace(task, x, y);
  }
  void TraceGradient(const TraceTask& task, const Blob& dy, const Blob& dx) const override {
    cpu::TraceGradient(task, dy, dx);
  }
  void Gemm(const GemmShape& gemm, const Blob& a, const Blob& b, const Blob& c,
            GemmOptions options) const override {
    cpu::Gemm(gemm, a, b, c, options);
  }
  void Transpose(const Blob& from, int64_t rows, int64_t columns, const Blob& to) const override {
    cpu::Transpose(from, rows, columns, to);
  }
  void AddBias(const Blob& bias, const Blob& y) const override {
    cpu::AddBiasAndActivate({}, bias, y);
  }
  void SumRows(const Blob& x, const Blob& sums) const override { cpu::SumRows(x, sums); }
  void ScoreClasses(const ClassScoresTask& task) const override { cpu::ScoreClasses(task); }
};

}  // namespace

LAMINA_REGISTER(registry) { registry.Add<CpuOperators>(kBuiltIn); }

}  // namespace lamina
