// cuDNN normalises over the whole batch, and a captured step cannot tell it to leave rows out. So
// Lamina's own kernels run after it, and redo the work if the batch has padding. They also update
// the running statistics, and apply those outside training.
#include "layers/neuron/batch_norm.h"

#include "backends/cudnn/graph.h"
#include "runtime/module.h"

namespace lamina::cuda {
namespace {

class CudnnBMLayer : public BatchNormLayer {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    BatchNormLayer::Setup(conf, net);
    if (!settings_.from_batch || sync_) return;
    const Shape& x = net.source(0).shape;
    if (net.dtype() != DType::kFloat64 && x.size() <= kMostElements) FindEngines(net);
    settings_.amends = forward_ && backward_;
    if (!settings_.amends) return WarnOfNoEngine(net);
    epsilon_ = static_cast<float>(settings_.epsilon);
    workspace_ = AddWorkspace(net, {forward_, backward_});
  }

  void ComputeFeature(Phase phase, const Pass& pass) override {
    if (settings_.amends) {
      const BatchNormTask task = TaskOf(pass, false);
      forward_->Run({{kX, task.x.raw()},
                     {kY, task.y.raw()},
                     {kWeight, task.weight.raw()},
                     {kBias, task.bias.raw()},
                     {kMean, task.mean().raw()},
                     {kInverse, task.inverse().raw()},
                     {kEpsilon, &epsilon_}},
                    pass.buffer(workspace_));
    }
    BatchNormLayer::ComputeFeature(phase, pass);
  }

  void ComputeGradient(const Pass& pass) override {
    if (settings_.amends) {
      const BatchNormTask task = TaskOf(pass, true);
      backward_->Run({{kX, task.x.raw()},
                      {kY, task.dy.raw()},
                      {kWeight, task.weight.raw()},
                      {kMean, task.mean().raw()},
                      {kInverse, task.inverse().raw()},
                      {kDx, task.dx.raw()},
                      {kWeightGrad, task.weight_grad.raw()},
                      {kBias, task.bias_grad.raw()}},
                     pass.buffer(workspace_));
    }
    BatchNormLayer::ComputeGradient(pass);
  }

 private:
  void FindEngines(const SetupContext& net) {
    const Shape& x = net.source(0).shape;
    const auto whole = [&](TensorId id) {
      return Tensor(id, net.dtype(), {x[0], x[1], settings_.pixels, 1});
    };
    const auto each = [&](TensorId id) { return Tensor(id, DType::kFloat32, {1, x[1], 1, 1}); };
    forward_ = Engine::Find(
        net.device(),
        Descriptor(CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR)
            .Set(CUDNN_ATTR_OPERATION_NORM_FWD_MODE, CUDNN_TYPE_NORM_MODE, CUDNN_BATCH_NORM)
            .Set(CUDNN_ATTR_OPERATION_NORM_FWD_PHASE, CUDNN_TYPE_NORM_FWD_PHASE,
                 CUDNN_NORM_FWD_TRAINING)
            .Set(CUDNN_ATTR_OPERATION_NORM_FWD_XDESC, whole(kX))
            .Set(CUDNN_ATTR_OPERATION_NORM_FWD_YDESC, whole(kY))
            .Set(CUDNN_ATTR_OPERATION_NORM_FWD_SCALE_DESC, each(kWeight))
            .Set(CUDNN_ATTR_OPERATION_NORM_FWD_BIAS_DESC, each(kBias))
            .Set(CUDNN_ATTR_OPERATION_NORM_FWD_MEAN_DESC, each(kMean))
            .Set(CUDNN_ATTR_OPERATION_NORM_FWD_INV_VARIANCE_DESC, each(kInverse))
            .Set(CUDNN_ATTR_OPERATION_NORM_FWD_EPSILON_DESC,
                 Tensor(kEpsilon, DType::kFloat32, {1, 1, 1, 1}, true)),
        {});
    backward_ = Engine::Find(
        net.device(),
        Descriptor(CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR)
            .Set(CUDNN_ATTR_OPERATION_NORM_BWD_MODE, CUDNN_TYPE_NORM_MODE, CUDNN_BATCH_NORM)
            .Set(CUDNN_ATTR_OPERATION_NORM_BWD_XDESC, whole(kX))
            .Set(CUDNN_ATTR_OPERATION_NORM_BWD_DYDESC, whole(kY))
            .Set(CUDNN_ATTR_OPERATION_NORM_BWD_DXDESC, whole(kDx))
            .Set(CUDNN_ATTR_OPERATION_NORM_BWD_SCALE_DESC, each(kWeight))
            .Set(CUDNN_ATTR_OPERATION_NORM_BWD_MEAN_DESC, each(kMean))
            .Set(CUDNN_ATTR_OPERATION_NORM_BWD_INV_VARIANCE_DESC, each(kInverse))
            .Set(CUDNN_ATTR_OPERATION_NORM_BWD_DSCALE_DESC, each(kWeightGrad))
            .Set(CUDNN_ATTR_OPERATION_NORM_BWD_DBIAS_DESC, each(kBias)),
        {});
  }

  std::optional<Engine> forward_, backward_;
  float epsilon_ = 0;
  int workspace_ = 0;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<CudnnBMLayer>(LibraryVariant("kCudnnBM"), {.device = DeviceKind::kGpu});
}

}  // namespace lamina::cuda
