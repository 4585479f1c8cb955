// Convolution by oneDNN. Images stay in Lamina's layout, and in fp32. Each of the three operations
// takes the weights in a layout of its own choice, into which they are copied at each step. In
// bf16, it takes rounded copies of its operands.
#include "layers/neuron/convolution.h"

#include <omp.h>

#include <oneapi/dnnl/dnnl.hpp>

#include "base/thread_pool.h"
#include "layers/neuron/transposed_convolution.h"
#include "layers/neuron/windows.h"
#include "runtime/module.h"

namespace lamina::onednn {
namespace {

using dnnl::memory;
using Tag = memory::format_tag;

const dnnl::engine& Engine() {
  static const auto& engine = *new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

// oneDNN plans for, and runs on, as many threads as OpenMP would use.
class OurThreads {
 public:
  explicit OurThreads(int threads) { omp_set_num_threads(threads); }
  OurThreads(const OurThreads&) = delete;
  OurThreads& operator=(const OurThreads&) = delete;
  ~OurThreads() { omp_set_num_threads(saved_); }

 private:
  int saved_ = omp_get_max_threads();
};

// All that differs between oneDNN 2 and 3. `hints` are the arguments that follow the engine.
template <class Primitive, class... Hints>
auto Planner(const Hints&... hints) {
  return [=](const auto&... arguments) {
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
#if DNNL_VERSION_MAJOR >= 3
    return typename Primitive::primitive_desc(Engine(), arguments..., hints..., attributes);
#else
    return typename Primitive::primitive_desc(typename Primitive::desc(arguments...), attributes,
                                              Engine(), hints...);
#endif
  };
}

memory::desc Floats(const memory::dims& dims, Tag tag) {
  return {dims, memory::data_type::f32, tag};
}

// One of the three operations. Its kernel is made when it first runs.
struct Operation {
  dnnl::primitive_desc plan;
  memory::desc weights;
  dnnl::primitive primitive{};
};

// The three operations of one convolution, from x to y. They use the layer's first four buffers.
class Convolution {
 public:
  void Forward(const Pass& pass, const Blob& x, const Blob& bias, const Blob& y) {
    const OurThreads threads(threads_);
    std::unordered_map<int, memory> arguments{{DNNL_ARG_SRC, Source(pass, x)},
                                              {DNNL_ARG_WEIGHTS, Packed(pass, forward_)},
                                              {DNNL_ARG_DST, Wrap(y_, y)}};
    if (!bias.empty()) arguments[DNNL_ARG_BIAS] = Wrap(bias_, bias);
    Run(forward_, pass, arguments);
  }

  // A gradient that is empty is not computed. That of the bias comes only with that of the weight.
  void Backward(const Pass& pass, const Blob& x, const Blob& y_grad, const Blob& x_grad,
                const Blob& weight_grad, const Blob& bias_grad) {
    const OurThreads threads(threads_);
    const memory dy = AsOperand(Wrap(y_, y_grad), dy_operand_, pass.buffer(kRoundedGradient));
    if (!weight_grad.empty()) {
      const memory packed = Wrap(to_weight_.weights, pass.buffer(kPacked));
      std::unordered_map<int, memory> arguments{{DNNL_ARG_SRC, Source(pass, x)},
                                                {DNNL_ARG_DIFF_DST, dy},
                                                {DNNL_ARG_DIFF_WEIGHTS, packed}};
      if (!bias_grad.empty()) arguments[DNNL_ARG_DIFF_BIAS] = Wrap(bias_, bias_grad);
      Run(to_weight_, pass, arguments);
      Reorder(packed, Wrap(weight_, weight_grad));
    }
    if (x_grad.empty()) return;
    Run(to_source_, pass,
        {{DNNL_ARG_DIFF_DST, dy},
         {DNNL_ARG_WEIGHTS, Packed(pass, to_source_)},
         {DNNL_ARG_DIFF_SRC, Wrap(x_, x_grad)}});
  }

  void Setup(const ConvolutionGeometry& geometry, bool has_bias, bool runs_backward,
             SetupContext& net) {
    const OurThreads threads(threads_);
    const auto& [images, channels, y, x] = geometry.window;
    memory::dims filters{geometry.group_filters(), geometry.group_channels(), y.kernel, x.kernel};
    if (geometry.groups > 1) filters.insert(filters.begin(), geometry.groups);
    x_ = Floats({images, channels, y.in, x.in}, Tag::nhwc);
    y_ = Floats({images, geometry.filters, y.out, x.out}, Tag::nhwc);
    weight_ = Floats(filters, geometry.groups > 1 ? Tag::goihw : Tag::oihw);
    if (has_bias) bias_ = Floats({geometry.filters}, Tag::x);
    // oneDNN 2.6 gets a dilated filter's gradient wrong on AMX. Groups have too few channels to
    // gain.
    const bool rounds =
        net.allows_bf16() && geometry.groups == 1 && y.dilation == 1 && x.dilation == 1;
    const auto type = rounds ? memory::data_type::bf16 : memory::data_type::f32;
    x_operand_ = {{images, channels, y.in, x.in}, type, Tag::nhwc};
    dy_operand_ = {{images, geometry.filters, y.out, x.out}, type, Tag::nhwc};
    const memory::desc any(filters, type, Tag::any);
    const memory::dims strides{y.stride, x.stride};
    const memory::dims gaps{y.dilation - 1, x.dilation - 1};
    const memory::dims pads{y.pad, x.pad};
    constexpr auto kDirect = dnnl::algorithm::convolution_direct;

    const auto forward =
        Planner<dnnl::convolution_forward>()(dnnl::prop_kind::forward_training, kDirect, x_operand_,
                                             any, bias_, y_, strides, gaps, pads, pads);
    forward_ = {forward, forward.weights_desc()};
    std::vector<const Operation*> used{&forward_};
    if (runs_backward) {
      const auto to_source = Planner<dnnl::convolution_backward_data>(forward)(
          kDirect, x_, any, dy_operand_, strides, gaps, pads, pads);
      const auto to_weight = Planner<dnnl::convolution_backward_weights>(forward)(
          kDirect, x_operand_, Floats(filters, Tag::any), bias_, dy_operand_, strides, gaps, pads,
          pads);
      to_source_ = {to_source, to_source.weights_desc()};
      to_weight_ = {to_weight, to_weight.diff_weights_desc()};
      used.insert(used.end(), {&to_source_, &to_weight_});
    }
    int64_t packed = 0;
    int64_t scratchpad = 0;
    for (const Operation* operation : used) {
      packed = std::max<int64_t>(packed, operation->weights.get_size());
      scratchpad = std::max<int64_t>(scratchpad, operation->plan.scratchpad_desc().get_size());
    }
    net.AddScratch({{packed}, DType::kUInt8});
    net.AddScratch({{scratchpad}, DType::kUInt8});
    for (const memory::desc& operand : {x_operand_, dy_operand_})
      net.AddScratch({{rounds ? static_cast<int64_t>(operand.get_size()) : 0}, DType::kUInt8});
    if (rounds) net.AddNote("multiplies in bf16");
  }

 private:
  enum Buffer { kPacked, kScratchpad, kRoundedSource, kRoundedGradient };

  static memory Wrap(const memory::desc& layout, const Blob& blob) {
    return {layout, Engine(), blob.raw()};
  }

  memory AsOperand(const memory& images, const memory::desc& wanted, const Blob& buffer) {
    if (images.get_desc() == wanted) return images;
    memory rounded = Wrap(wanted, buffer);
    Reorder(images, rounded);
    return rounded;
  }

  memory Source(const Pass& pass, const Blob& x) {
    return AsOperand(Wrap(x_, x), x_operand_, pass.buffer(kRoundedSource));
  }

  memory Packed(const Pass& pass, const Operation& operation) {
    memory packed = Wrap(operation.weights, pass.buffer(kPacked));
    Reorder(Wrap(weight_, pass.param(0)), packed);
    return packed;
  }

  void Reorder(memory from, memory to) {
    dnnl::reorder(from, to).execute(stream_, from, to);
    stream_.wait();
  }

  void Run(Operation& operation, const Pass& pass, std::unordered_map<int, memory> arguments) {
    JoinOpenMp();
    if (!operation.primitive) operation.primitive = dnnl::primitive(operation.plan);
    arguments[DNNL_ARG_SCRATCHPAD] =
        Wrap(operation.plan.scratchpad_desc(), pass.buffer(kScratchpad));
    operation.primitive.execute(stream_, arguments);
    stream_.wait();
  }

  const int threads_ = Threads();  // A plan is valid only for this number of threads.
  dnnl::stream stream_{Engine()};
  memory::desc x_, y_, weight_, bias_;
  memory::desc x_operand_, dy_operand_;
  Operation forward_, to_source_, to_weight_;
};

class OnednnConvLayer : public ConvolutionLayer {
 public:
  bool Supports(DType dtype) const override { return dtype == DType::kFloat32; }

  void ComputeFeature(Phase, const Pass& pass) override {
    convolution_.Forward(pass, pass.source(0), has_bias_ ? pass.param(1) : NoBlob(),
                         pass.output(0));
  }

  void ComputeGradient(const Pass& pass) override {
    const bool learns = pass.wants_param_grad(0);
    convolution_.Backward(pass, pass.source(0), pass.output_grad(0),
                          pass.wants_source_grad(0) ? pass.source_grad(0) : NoBlob(),
                          learns ? pass.param_grad(0) : NoBlob(),
                          learns && has_bias_ ? pass.param_grad(1) : NoBlob());
    if (!learns) ComputeBiasGradient(has_bias_, pass);
  }

 private:
  void Prepare(const LayerProto&, SetupContext& net) override {
    convolution_.Setup(geometry(), has_bias_, net.phase() == Phase::kTrain, net);
  }

  Convolution convolution_;
};

class OnednnTransposedConvLayer : public TransposedConvolutionLayer {
 public:
  bool Supports(DType dtype) const override { return dtype == DType::kFloat32; }

  void ComputeFeature(Phase, const Pass& pass) override {
    convolution_.Backward(pass, NoBlob(), pass.source(0), pass.output(0), NoBlob(), NoBlob());
    AddBias(has_bias_, pass);
  }

  void ComputeGradient(const Pass& pass) override {
    const Blob& dy = pass.output_grad(0);
    if (pass.wants_param_grad(0))
      convolution_.Backward(pass, dy, pass.source(0), NoBlob(), pass.param_grad(0), NoBlob());
    ComputeBiasGradient(has_bias_, pass);
    if (pass.wants_source_grad(0)) convolution_.Forward(pass, dy, NoBlob(), pass.source_grad(0));
  }

 private:
  void Prepare(const LayerProto&, SetupContext& net) override {
    convolution_.Setup(geometry_, false, true, net);
  }

  Convolution convolution_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<OnednnConvLayer>(LibraryVariant("kConvolution"));
  registry.Add<OnednnTransposedConvLayer>(LibraryVariant("kTransposedConvolution"));
}

}  // namespace lamina::onednn
