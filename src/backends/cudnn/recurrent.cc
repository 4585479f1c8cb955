// cuDNN keeps all weights in one block, in an order of its own, so each step copies the params in
// and their gradients out, a gate at a time.
#include "layers/neuron/recurrent.h"

#include <array>
#include <vector>

#include "backends/cudnn/handle.h"
#include "ops/elementwise.h"
#include "runtime/module.h"

namespace lamina::cuda {
namespace {

class CudnnRecurrentLayer : public RecurrentLayer {
 public:
  bool Supports(DType dtype) const override {
    return IsFullPrecision(dtype) || dtype == DType::kFloat16;
  }

 private:
  enum Buffer { kWeights, kWorkspace, kReserve, kWeightGrads };
  using Sequences = Owned<cudnnRNNDataDescriptor_t, cudnnDestroyRNNDataDescriptor>;

  void Prepare(SetupContext& net) override {
    cudnnHandle_t handle = CudnnOf(net.device());
    const DType dtype = net.dtype();
    DescribeCell(handle, dtype);
    x_ = DescribeSequences(dtype, in_);
    y_ = DescribeSequences(dtype, hidden_);
    const std::array dims{1, static_cast<int>(rows_), static_cast<int>(hidden_)};
    const std::array strides{dims[1] * dims[2], dims[2], 1};
    state_ = DescribeTensor(dtype, 1, 1, 1, 1);
    Check(
        cudnnSetTensorNdDescriptor(state_.get(), CudnnType(dtype), 3, dims.data(), strides.data()),
        "cudnnSetTensorNdDescriptor");

    mode_ = net.phase() == Phase::kTrain ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE;
    size_t weights = 0;
    size_t workspace = 0;
    size_t reserve = 0;
    Check(cudnnGetRNNWeightSpaceSize(handle, rnn_.get(), &weights), "cudnnGetRNNWeightSpaceSize");
    Check(cudnnGetRNNTempSpaceSizes(handle, rnn_.get(), mode_, x_.get(), &workspace, &reserve),
          "cudnnGetRNNTempSpaceSizes");
    const BlobSpec block{{static_cast<int64_t>(weights) / SizeOf(dtype)}, dtype};
    net.AddSaved(block);
    net.AddScratch({{static_cast<int64_t>(workspace)}, DType::kUInt8});
    net.AddSaved({{static_cast<int64_t>(reserve)}, DType::kUInt8});
    if (net.phase() == Phase::kTrain) net.AddScratch(block);
  }

  void DescribeCell(cudnnHandle_t handle, DType dtype) {
    cudnnDropoutDescriptor_t dropout = nullptr;
    Check(cudnnCreateDropoutDescriptor(&dropout), "cudnnCreateDropoutDescriptor");
    dropout_.reset(dropout);
    Check(cudnnSetDropoutDescriptor(dropout, handle, 0, nullptr, 0, 0),
          "cudnnSetDropoutDescriptor");
    cudnnRNNDescriptor_t rnn = nullptr;
    Check(cudnnCreateRNNDescriptor(&rnn), "cudnnCreateRNNDescriptor");
    rnn_.reset(rnn);
    const cudnnMathType_t real_math =
        math_.tf32 || dtype == DType::kFloat64 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH;
    Check(cudnnSetRNNDescriptor_v8(
              rnn, CUDNN_RNN_ALGO_STANDARD, cell_ == Cell::kGru ? CUDNN_GRU : CUDNN_LSTM,
              has_bias_ ? CUDNN_RNN_DOUBLE_BIAS : CUDNN_RNN_NO_BIAS, CUDNN_UNIDIRECTIONAL,
              CUDNN_LINEAR_INPUT, CudnnType(dtype), CudnnType(MasterType(dtype)),
              IsFullPrecision(dtype) ? real_math : CUDNN_TENSOR_OP_MATH, in_, hidden_, hidden_, 1,
              dropout, CUDNN_RNN_PADDED_IO_ENABLED),
          "cudnnSetRNNDescriptor_v8");
  }

  Sequences DescribeSequences(DType dtype, int64_t features) const {
    cudnnRNNDataDescriptor_t made = nullptr;
    Check(cudnnCreateRNNDataDescriptor(&made), "cudnnCreateRNNDataDescriptor");
    Sequences sequences(made);
    const std::vector<int> lengths(rows_, steps_);
    Check(cudnnSetRNNDataDescriptor(made, CudnnType(dtype),
                                    CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED, steps_, rows_,
                                    features, lengths.data(), nullptr),
          "cudnnSetRNNDataDescriptor");
    return sequences;
  }

  // Calls `work(param, first row, that gate's part of block)`. cuDNN's gates are in PyTorch's
  // order.
  template <class Work>
  void ForGates(const Blob& block, const Work& work) const {
    const TensorDescriptor unread = DescribeTensor(block.dtype(), 1, 1, 1, 1);
    const auto part = [&](void* at, const Shape& shape) {
      return block.View({shape, block.dtype()},
                        static_cast<std::byte*>(at) - static_cast<std::byte*>(block.raw()));
    };
    for (int id = 0; id < 2 * GatesOf(cell_); ++id) {
      void* weight = nullptr;
      void* bias = nullptr;
      Check(cudnnGetRNNWeightParams(CudnnOf(block.device()), rnn_.get(), 0, block.bytes(),
                                    block.raw(), id, unread.get(), &weight, unread.get(), &bias),
            "cudnnGetRNNWeightParams");
      const bool of_input = id < GatesOf(cell_);
      const int64_t row = id % GatesOf(cell_) * hidden_;
      work(of_input ? kInputWeight : kHiddenWeight, row,
           part(weight, {hidden_, of_input ? in_ : hidden_}));
      if (has_bias_) work(of_input ? kInputBias : kHiddenBias, row, part(bias, {hidden_}));
    }
  }

  void Forward(const Pass& pass, const Blob& y) override {
    const Blob& weights = pass.buffer(kWeights);
    const Blob& workspace = pass.buffer(kWorkspace);
    const Blob& reserve = pass.buffer(kReserve);
    ForGates(weights, [&](int param, int64_t row, const Blob& part) {
      RunOp(ConvertOp{pass.param(param).Rows(row, hidden_), part});
    });
    Check(cudnnRNNForward(CudnnOf(pass.device()), rnn_.get(), mode_, nullptr, x_.get(),
                          pass.source(0).raw(), y_.get(), y.raw(), state_.get(),
                          initial(pass).raw(), nullptr, state_.get(), nullptr, nullptr,
                          weights.bytes(), weights.raw(), workspace.bytes(), workspace.raw(),
                          reserve.bytes(), reserve.empty() ? nullptr : reserve.raw()),
          "cudnnRNNForward");
  }

  void Backward(const Pass& pass, const Blob& y, const Blob& dy) override {
    const Blob& weights = pass.buffer(kWeights);
    const Blob& workspace = pass.buffer(kWorkspace);
    const Blob& reserve = pass.buffer(kReserve);
    const Blob& grads = pass.buffer(kWeightGrads);
    Check(cudnnRNNBackwardData_v8(
              CudnnOf(pass.device()), rnn_.get(), nullptr, y_.get(), y.raw(), dy.raw(), x_.get(),
              pass.source_grad(0).raw(), state_.get(), initial(pass).raw(), nullptr,
              has_initial_ ? pass.source_grad(1).raw() : nullptr, state_.get(), nullptr, nullptr,
              nullptr, weights.bytes(), weights.raw(), workspace.bytes(), workspace.raw(),
              reserve.bytes(), reserve.raw()),
          "cudnnRNNBackwardData_v8");
    bool wanted = false;
    for (int param = 0; param < (has_bias_ ? 4 : 2); ++param)
      wanted = wanted || pass.wants_param_grad(param);
    if (!wanted) return;
    grads.Zero();  // cuDNN can only add to them.
    Check(cudnnRNNBackwardWeights_v8(CudnnOf(pass.device()), rnn_.get(), CUDNN_WGRAD_MODE_ADD,
                                     nullptr, x_.get(), pass.source(0).raw(), state_.get(),
                                     initial(pass).raw(), y_.get(), y.raw(), grads.bytes(),
                                     grads.raw(), workspace.bytes(), workspace.raw(),
                                     reserve.bytes(), reserve.raw()),
          "cudnnRNNBackwardWeights_v8");
    ForGates(grads, [&](int param, int64_t row, const Blob& part) {
      RunOp(ConvertOp{part, pass.param_grad(param).Rows(row, hidden_)});
    });
  }

  Owned<cudnnDropoutDescriptor_t, cudnnDestroyDropoutDescriptor> dropout_;
  Owned<cudnnRNNDescriptor_t, cudnnDestroyRNNDescriptor> rnn_;
  Sequences x_, y_;
  TensorDescriptor state_;
  cudnnForwardMode_t mode_ = CUDNN_FWD_MODE_INFERENCE;
};

}  // namespace

LAMINA_REGISTER(registry) {
  for (const char* type : {"kCudnnGRU", "kCudnnLSTM"}) {
    registry.Add<CudnnRecurrentLayer>(LibraryVariant(type), {.device = DeviceKind::kGpu});
  }
}

}  // namespace lamina::cuda
