// Layers describe their forward pass to a Builder, which adds the backward pass and the update.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "lamina/shape.h"
#include "ops/cross_entropy.h"
#include "persistent/assembler.h"

namespace lamina::persistent {

// A matrix with a row for each row of the batch.
enum class Value : int {};

// A param of the layer that is being described.
struct Param {
  int index;
  bool learns;
};

class Builder {
 public:
  // Without a `rule`, the program only scores the net.
  Builder(Team team, int batch, std::optional<UpdateRule> rule) : code_(team, batch), rule_(rule) {}

  int batch() const { return code_.batch(); }
  bool learns() const { return rule_.has_value(); }
  int WidthOf(Value value) const { return at(value).width; }

  Param AddParam(const Shape& shape, bool learns);
  Param AddConstant(std::span<const double> numbers);
  // An activation or a dropout joins the instruction before it, if it is the only reader.
  void SetReaders(Value value, int readers) { at(value).readers = readers; }

  // `array` tells the caller which data to bind.
  Value Gather(const RowOrder& order, int array, const BlobSpec& data, double mean, double scale);
  Value InnerProduct(Value x, Param weight, std::optional<Param> bias);
  Value Activate(Value x, const ops::Activation& activation);
  Value Dropout(Value x, double ratio, Random random);
  // The params are the weight, the bias, the running mean and the running variance.
  Value BatchNorm(Value x, std::span<const Param> params, double epsilon, double momentum,
                  bool from_batch);
  Value LayerNorm(Value x, Param weight, Param bias, double epsilon);
  Value Sum(Value a, Value b, double scale);
  Value Concatenate(const std::vector<Value>& parts);
  std::vector<Value> Slice(Value whole, const std::vector<int64_t>& widths);
  Value LookUp(Value ids, Param table);
  // Without `loss`, it only counts the accuracy.
  void SoftmaxLoss(Value scores, Value labels, const ClassLabels& rule,
                   std::span<const double> class_weights, std::optional<int> loss, int accuracy);

  Program Finish() &&;

 private:
  friend class FormulaLowering;

  struct Tensor {
    Matrix matrix;
    int width;
    bool trainable;    // It depends on a param that learns.
    int producer{-1};  // The instruction whose epilogue it may extend, if there is one.
    int readers = 0;
    Matrix gradient{};  // Of the value before the epilogue.
  };

  // A param's gradient that waits for the factor of clipping by norm.
  struct Unclipped {
    Param param;
    Matrix gradient;
  };

  Tensor& at(Value value) { return tensors_[static_cast<int>(value)]; }
  const Tensor& at(Value value) const { return tensors_[static_cast<int>(value)]; }
  ParamCopy& at(Param param) { return code_.program().params[param.index]; }
  Matrix MatrixOf(Value value) const { return at(value).matrix; }
  // A param gets its place when a layer says how it reads it.
  Matrix AsMatrix(Param param);
  Matrix AsRow(Param param);

  // Appends an instruction that makes a new value.
  Value Make(Instruction::Kind kind, Instruction instruction, Assembler::Uses uses, int width,
             bool trainable);
  Value Copy(Value x, int first_column, int width);
  Epilogue& EpilogueOf(Value value) { return code_.OutputOf(at(value).producer).epilogue; }
  // `x` itself if its epilogue can take another stage, and else a copy.
  Value WithOpenEpilogue(Value x, bool for_dropout);

  // Calls `add` in the backward pass with the gradient of `y`, if a loss depends on it.
  void OnGradient(Value y, std::function<void(Matrix)> add);
  // The output of an instruction that makes a part of that gradient.
  Output GradientOf(Value value);
  Output GradientOf(Param param);
  Output UpdateOf(Param param);
  void AppendAdd(const Output& output, Matrix a, int first_column = 0, float scale = 1);
  void AppendSumRows(Param param, Matrix a, Matrix b = {});
  void ClipAndUpdate();

  Assembler code_;
  std::optional<UpdateRule> rule_;
  std::vector<Tensor> tensors_;
  std::vector<std::function<void()>> backward_;  // In the order of the forward pass.
  std::vector<Unclipped> unclipped_;
};

}  // namespace lamina::persistent
