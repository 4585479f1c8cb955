// The instructions of each kind of layer, forward and backward.
#include <algorithm>
#include <cmath>

#include "persistent/builder.h"

namespace lamina::persistent {

using Kind = Instruction::Kind;

Value Builder::Gather(const RowOrder& order, int array, const BlobSpec& data, double mean,
                      double scale) {
  code_.program().order = {order.data_rows, order.shuffle, order.random};
  return Make(Kind::kGather,
              {.gather = {nullptr, array, data.dtype, static_cast<float>(mean),
                          static_cast<float>(scale), order.streamed_rows > 0}},
              {}, static_cast<int>(data.shape.row_size()), false);
}

Value Builder::InnerProduct(Value x, Param weight, std::optional<Param> bias) {
  const Matrix w = AsMatrix(weight);
  const int out = at(weight).rows;
  const Matrix b = bias ? AsRow(*bias) : code_.AllocateRow(out);
  const auto gemm = [](int depth, Matrix left, Matrix right, Matrix added = {}) {
    return Gemm{depth, left, right, added};
  };
  const Value y =
      Make(Kind::kForwardGemm, {.gemm = gemm(WidthOf(x), MatrixOf(x), w, b)}, {{MatrixOf(x), w, b}},
           out, at(x).trainable || weight.learns || (bias && bias->learns));
  OnGradient(y, [=, this](Matrix dz) {
    if (at(x).trainable) {
      code_.Append(Kind::kSourceGemm, {.output = GradientOf(x), .gemm = gemm(out, dz, w)},
                   {{dz, w}});
    }
    if (weight.learns) {
      code_.Append(Kind::kWeightGemm,
                   {.output = GradientOf(weight), .gemm = gemm(batch(), dz, MatrixOf(x))},
                   {{dz, MatrixOf(x)}});
    }
    if (bias) AppendSumRows(*bias, dz);
  });
  return y;
}

Value Builder::Activate(Value x, const ops::Activation& activation) {
  const Value y = WithOpenEpilogue(x, false);
  EpilogueOf(y) = {activation.kind, static_cast<float>(activation.parameter)};
  return y;
}

Value Builder::Dropout(Value x, double ratio, Random random) {
  const Value y = WithOpenEpilogue(x, true);
  Epilogue& epilogue = EpilogueOf(y);
  epilogue.drop_ratio = static_cast<float>(ratio);
  epilogue.kept_scale = static_cast<float>(1 / (1 - ratio));
  epilogue.random = random;
  return y;
}

Value Builder::BatchNorm(Value x, std::span<const Param> params, double epsilon, double momentum,
                         bool from_batch) {
  const Param weight = params[0];
  const Param bias = params[1];
  const int width = WidthOf(x);
  const bool trainable = at(x).trainable || weight.learns || bias.learns;
  at(params[2]).changes = at(params[3]).changes = from_batch;
  const Norm norm{MatrixOf(x),
                  AsRow(weight),
                  AsRow(bias),
                  trainable ? code_.Allocate(batch(), width) : Matrix(),
                  code_.AllocateRow(width),
                  AsRow(params[2]),
                  AsRow(params[3]),
                  static_cast<float>(epsilon),
                  static_cast<float>(momentum),
                  from_batch};
  const Value y = Make(Kind::kBatchNorm, {.norm = norm},
                       {{norm.x, norm.weight, norm.bias}, {norm.normalized}}, width, trainable);
  OnGradient(y, [=, this](Matrix dy) {
    const NormGradient gradient{dy,
                                norm.weight,
                                norm.normalized,
                                norm.inverse,
                                code_.AllocateRow(width),
                                code_.AllocateRow(width),
                                from_batch};
    code_.Append(
        Kind::kBatchNormGradient, {.output = GradientOf(x), .norm_gradient = gradient},
        {{dy, norm.weight, norm.normalized}, {gradient.weight_gradient, gradient.bias_gradient}});
    if (weight.learns) AppendAdd(GradientOf(weight), gradient.weight_gradient);
    if (bias.learns) AppendAdd(GradientOf(bias), gradient.bias_gradient);
  });
  return y;
}

Value Builder::LayerNorm(Value x, Param weight, Param bias, double epsilon) {
  const bool trainable = at(x).trainable || weight.learns || bias.learns;
  const Norm norm{MatrixOf(x),
                  AsRow(weight),
                  AsRow(bias),
                  trainable ? code_.Allocate(batch(), WidthOf(x)) : Matrix(),
                  code_.AllocateRow(batch()),
                  {},
                  {},
                  static_cast<float>(epsilon),
                  0,
                  false};
  const Value y =
      Make(Kind::kLayerNorm, {.norm = norm}, {{norm.x, norm.weight, norm.bias}, {norm.normalized}},
           WidthOf(x), trainable);
  OnGradient(y, [=, this](Matrix dy) {
    if (at(x).trainable) {
      code_.Append(
          Kind::kLayerNormGradient,
          {.output = GradientOf(x),
           .norm_gradient = {dy, norm.weight, norm.normalized, norm.inverse, {}, {}, false}},
          {{dy, norm.weight, norm.normalized}});
    }
    AppendSumRows(weight, dy, norm.normalized);
    AppendSumRows(bias, dy);
  });
  return y;
}

Value Builder::Sum(Value a, Value b, double scale) {
  const Add add{MatrixOf(a), MatrixOf(b), 0, static_cast<float>(scale)};
  const Value y = Make(Kind::kAdd, {.add = add}, {{add.a, add.b}}, WidthOf(a),
                       at(a).trainable || at(b).trainable);
  OnGradient(y, [=, this](Matrix dy) {
    for (const Value source : {a, b}) AppendAdd(GradientOf(source), dy, 0, add.scale);
  });
  return y;
}

Value Builder::Concatenate(const std::vector<Value>& parts) {
  Tensor whole{{}, 0, false};
  for (const Value part : parts) {
    whole.width += WidthOf(part);
    whole.trainable = whole.trainable || at(part).trainable;
  }
  whole.matrix = code_.Allocate(batch(), whole.width);
  tensors_.push_back(whole);
  const auto y = static_cast<Value>(tensors_.size() - 1);
  int first = 0;
  for (const Value part : parts) {
    code_.Append(
        Kind::kPlace,
        {.output = {whole.matrix, batch(), WidthOf(part)}, .place = {MatrixOf(part), first}},
        {{MatrixOf(part)}});
    OnGradient(y, [=, this](Matrix dy) { AppendAdd(GradientOf(part), dy, first); });
    first += WidthOf(part);
  }
  return y;
}

std::vector<Value> Builder::Slice(Value whole, const std::vector<int64_t>& widths) {
  std::vector<Value> parts;
  int first = 0;
  for (const int64_t width : widths) {
    parts.push_back(Copy(whole, first, static_cast<int>(width)));
    first += static_cast<int>(width);
  }
  backward_.emplace_back([=, this] {
    if (std::ranges::none_of(parts, [&](Value part) { return at(part).gradient.exists(); })) return;
    const Matrix joined = code_.Allocate(batch(), WidthOf(whole));
    int column = 0;
    for (const Value part : parts) {
      if (const Matrix dy = at(part).gradient; dy.exists()) {
        code_.Append(Kind::kPlace,
                     {.output = {joined, batch(), WidthOf(part)}, .place = {dy, column}}, {{dy}});
      }
      column += WidthOf(part);
    }
    AppendAdd(GradientOf(whole), joined);
  });
  return parts;
}

Value Builder::LookUp(Value ids, Param table) {
  const Embedding embedding{MatrixOf(ids), AsMatrix(table), WidthOf(ids), at(table).rows,
                            at(table).width};
  const Value y = Make(Kind::kLookUp, {.embedding = embedding}, {{embedding.ids, embedding.values}},
                       embedding.ids_in_row * embedding.features, table.learns);
  OnGradient(y, [=, this](Matrix dy) {
    Embedding gradient = embedding;
    gradient.values = dy;
    code_.Append(Kind::kSumById, {.output = GradientOf(table), .embedding = gradient},
                 {{embedding.ids, dy}});
  });
  return y;
}

void Builder::SoftmaxLoss(Value scores, Value labels, const ClassLabels& rule,
                          std::span<const double> class_weights, std::optional<int> loss,
                          int accuracy) {
  const CrossEntropy task{MatrixOf(scores),
                          MatrixOf(labels),
                          class_weights.empty() ? Matrix() : AsRow(AddConstant(class_weights)),
                          rule.top_k,
                          static_cast<float>(rule.scale),
                          static_cast<float>(rule.smoothing),
                          static_cast<float>(rule.mean_weight),
                          static_cast<float>(rule.smoothing / static_cast<double>(rule.classes)),
                          rule.ignores ? static_cast<float>(rule.ignored) : NAN,
                          loss.value_or(-1),
                          accuracy};
  code_.Append(Kind::kSoftmaxScores, {.output = {.width = WidthOf(scores)}, .cross_entropy = task},
               {{task.scores, task.labels}});
  if (!loss || !at(scores).trainable) return;
  backward_.emplace_back([=, this] {
    code_.Append(Kind::kSoftmaxGradient, {.output = GradientOf(scores), .cross_entropy = task},
                 {{task.scores, task.labels}});
  });
}

}  // namespace lamina::persistent
