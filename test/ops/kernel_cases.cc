// Random cases of each op. Braces evaluate their operands in order, so every kernel gets the same
// ones.
#include "base/align.h"
#include "ops/activation.h"
#include "ops/batch_norm.h"
#include "ops/cell.h"
#include "ops/copy.h"
#include "ops/cross_entropy.h"
#include "ops/dropout.h"
#include "ops/elementwise.h"
#include "ops/embedding.h"
#include "ops/gather.h"
#include "ops/gelu_tanh.h"
#include "ops/gemm.h"
#include "ops/integers.h"
#include "ops/kernel_trial.h"
#include "ops/layer_norm.h"
#include "ops/loss_scale.h"
#include "ops/lrn.h"
#include "ops/reduce.h"
#include "ops/sampling.h"
#include "ops/sigmoid_loss.h"
#include "ops/softmax.h"
#include "ops/squared_error.h"
#include "ops/top_k.h"
#include "ops/trace.h"

namespace lamina::test {
namespace {

using Cases = std::map<std::string, KernelCase>;
using Trial = KernelTrial;

// Mostly small, so that the ends of vectors are met, and sometimes tall.
Shape DrawMatrix(Trial& t) {
  const int64_t rows = t.Draw(0, 5) == 0 ? t.Draw(600, 1500) : t.Draw(1, 20);
  return {rows, t.Toss() ? 8 * t.Draw(1, 6) : t.Draw(1, 50)};
}

Activation DrawActivation(Trial& t) {
  const auto kind = static_cast<Activation::Kind>(t.Draw(0, 8));
  return {kind, kind == Activation::Kind::kLeakyRelu ? 0.25 : 1.5};
}

// Three axes, along some of which each operand is broadcast.
Strides DrawBroadcast(Trial& t, Shape& a, Shape& b, Shape& y) {
  y = {t.Draw(1, 5), t.Draw(1, 7), t.Draw(1, 40)};
  for (Shape* shape : {&a, &b})
    *shape = {t.Toss() ? y[0] : 1, t.Toss() ? y[1] : 1, t.Toss() ? y[2] : 1};
  std::vector<Strides::Axis> axes;
  for (int i = 0; i < 3; ++i)
    axes.push_back({y[i], BroadcastStrides(a, y)[i], BroadcastStrides(b, y)[i]});
  return Strides(axes);
}

void RunPermutation(Trial& t) {
  const Shape x{t.Draw(1, 9), t.Draw(1, 5), t.Draw(2, 7), t.Draw(1, 4),
                t.Draw(1, 3) << t.Draw(0, 3)};
  std::vector<Strides::Axis> axes;
  for (int i = 0; i < x.rank(); ++i) axes.push_back({x[i], x.Count(i + 1, x.rank()), 0});
  for (int i = t.Toss() ? 4 : 3; i > 0; --i) std::swap(axes[i], axes[t.Draw(0, i)]);
  t.Run(UnaryOp{ops::Unary::kCopy, Strides(axes), t.Values(x), t.Values(x)});
}

void AddElementwiseCases(Cases& cases) {
  cases[ActivationOp::kName] = {[](Trial& t) {
    const Shape s = DrawMatrix(t);
    t.Run(ActivationOp{DrawActivation(t), t.Values(s), t.Values(s)});
  }};
  cases[GeluTanhOp::kName] = {[](Trial& t) {
    const Shape s = DrawMatrix(t);
    t.Run(GeluTanhOp{t.Values(s, -12, 12), t.Toss() ? t.Values(s) : Blob(), t.Values(s)});
  }};
  cases[ActivationGradientOp::kName] = {[](Trial& t) {
    const Shape s = DrawMatrix(t);
    t.Run(ActivationGradientOp{DrawActivation(t), t.Values(s), t.Values(s), t.Values(s)});
  }};
  cases[BiasActivationOp::kName] = {[](Trial& t) {
    const Shape s = DrawMatrix(t);
    t.Run(BiasActivationOp{DrawActivation(t), t.Values(s.Row()), t.Values(s)});
  }};
  cases[BiasGradientOp::kName] = {[](Trial& t) {
    const Shape s = DrawMatrix(t);
    t.Run(BiasGradientOp{DrawActivation(t), t.Values(s), t.Values(s), t.Values(s),
                         t.Master(s.Row())});
  }};
  cases[ConvertOp::kName] = {[](Trial& t) {
    const Shape s = DrawMatrix(t);
    t.Run(ConvertOp{t.Doubles(s, -9, 9), t.Values(s)});
  }};
  cases[AddOp::kName] = {[](Trial& t) {
    const Shape s = DrawMatrix(t);
    t.Run(AddOp{t.Values(s), t.Values(s), t.Values(s)});
  }};
  cases[UnaryOp::kName] = {[](Trial& t) {
    if (t.Toss()) return RunPermutation(t);
    Shape a, b, y;
    t.Run(UnaryOp{static_cast<ops::Unary>(t.Draw(0, 8)), DrawBroadcast(t, a, b, y),
                  t.Values(a, 0.1, 3), t.Values(y)});
  }};
  cases[BinaryOp::kName] = {[](Trial& t) {
    Shape a, b, y;
    t.Run(BinaryOp{static_cast<ops::Binary>(t.Draw(0, 8)), DrawBroadcast(t, a, b, y),
                   t.Values(a, 0.5, 2), t.Toss() ? t.Values(b, 0.5, 2) : Blob(), t.Values(y),
                   1.25});
  }};
  cases[WeighOp::kName] = {[](Trial& t) {
    t.Run(WeighOp{t.OnDevice<double>({0.25 * static_cast<double>(t.Draw(0, 3))}), t.Toss(),
                  t.Values(DrawMatrix(t))});
  }};
  cases[LossScaleOp::kName] = {[](Trial& t) {
    const Shape s = DrawMatrix(t);
    t.Run(LossScaleOp{t.Values(s), t.Bytes<LossScale>({{4}}), t.Toss(), t.Master(s)});
  }};
  cases[DropoutOp::kName] = {[](Trial& t) {
    const Shape s = DrawMatrix(t);
    t.Run(DropoutOp{Random(3), t.Step(s[0]), 0.3, t.Values(s), t.Values(s),
                    t.Toss() ? t.Values(s) : Blob()});
  }};
}

void RunGemm(Trial& t) {
  GemmShape s{t.Draw(1, 40), t.Draw(1, 40), t.Draw(0, 70), t.Toss(), t.Toss()};
  if (t.Draw(0, 4) == 0) s = {t.Draw(1, 2), s.n, s.k, false, true};
  const bool epilogue = t.Toss();
  if (t.Toss()) s.lda = s.a_ld() + t.Draw(1, 9);
  if (t.Toss()) s.ldb = s.b_ld() + t.Draw(1, 9);
  if (!epilogue && t.Toss()) s.ldc = s.n + t.Draw(1, 9);
  const int64_t a = (s.transpose_a ? s.k : s.m) * s.a_ld();
  const int64_t b = (s.transpose_b ? s.n : s.k) * s.b_ld();
  s.batch = t.Toss() ? 1 : t.Draw(2, 5);
  s.stride_a = t.Toss() ? a : 0;
  s.stride_b = t.Toss() ? b : 0;
  s.stride_c = s.m * s.c_ld();
  const Shape c{s.batch, s.stride_c};
  const double beta = 0.5 * static_cast<double>(t.Draw(0, 2));
  const bool on_device = t.tested() == DType::kFloat32 && t.Toss();
  t.Run(GemmOp{s,
               t.Values({s.batch * a + 1}, -1, 1),
               t.Values({s.batch * b + 1}, -1, 1),
               epilogue || t.Toss() ? t.Values(c) : t.Master(c),
               {},
               beta,
               on_device ? 9 : -0.5,
               on_device ? t.OnDevice<float>({-0.5F, static_cast<float>(beta)}) : nullptr,
               epilogue && t.Toss() ? t.Values({s.n}) : Blob(),
               !epilogue  ? Activation()
               : t.Toss() ? Activation{Activation::Kind::kRelu}
                          : DrawActivation(t),
               t.Toss(),
               epilogue && beta == 0 && t.Toss() ? t.Values(c) : Blob()});
}

void AddMatrixCases(Cases& cases) {
  cases[GemmOp::kName] = {RunGemm};
  cases[TransposeOp::kName] = {[](Trial& t) {
    const Shape s{t.Draw(1, 3), t.Draw(1, 70), t.Draw(1, 70)};
    t.Run(TransposeOp{t.Values(s), s[1], s[2], t.Toss() ? t.Values(s) : t.Master(s)});
  }};
  cases[CopyRunsOp::kName] = {[](Trial& t) {
    const Shape s = DrawMatrix(t);
    const int64_t from = s[1] + 4 * t.Draw(0, 2), to = s[1] + (t.Toss() ? 8 : t.Draw(0, 3));
    const bool zeroes = t.Draw(0, 3) == 0;
    t.Run(CopyRunsOp{{s[0], s[1], from, to},
                     zeroes ? Blob() : t.Values({s[0], from}),
                     t.Values({s[0], to}),
                     !zeroes && t.Toss()});
  }};
  cases[SumRowsOp::kName] = {[](Trial& t) {
    const Shape s = DrawMatrix(t);
    t.Run(SumRowsOp{t.Values(s), t.Master(s.Row())});
  }};
  cases[ReduceOp::kName] = {[](Trial& t) {
    const Shape s{t.Draw(1, 90), t.Draw(1, 6), t.Draw(1, 90)};
    t.Run(ReduceOp{static_cast<ops::Reduction>(t.Draw(0, 3)), Strides({{s[1], s[2], 0}}),
                   Strides({{s[0], s.row_size(), 0}, {s[2], 1, 0}}), t.Values(s),
                   t.Toss() ? t.Values({s[1]}) : t.Master({s[1]})});
  }};
  const auto softmax = [](Trial& t) {
    return SoftmaxTask{t.Draw(1, 9), t.Draw(1, 300), t.Toss() ? 1 : t.Draw(2, 20), t.Toss()};
  };
  cases[SoftmaxOp::kName] = {[=](Trial& t) {
    const SoftmaxTask task = softmax(t);
    const Shape s{task.outer, task.length, task.inner};
    t.Run(SoftmaxOp{task, t.Values(s, -6, 6), t.Values(s)});
  }};
  cases[SoftmaxGradientOp::kName] = {[=](Trial& t) {
    const SoftmaxTask task = softmax(t);
    const Shape s{task.outer, task.length, task.inner};
    t.Run(SoftmaxGradientOp{task, t.Values(s, task.log ? -5 : 0, task.log ? -1 : 0.3), t.Values(s),
                            t.Values(s)});
  }};
  const auto trace = [](Trial& t, Shape& x) {
    x = {t.Draw(1, 4), t.Draw(1, 30), t.Draw(1, 3), t.Draw(1, 30), t.Draw(1, 5)};
    return TraceOf(x, t.Draw(-3, 3), 1, 3);
  };
  cases[TraceOp::kName] = {[=](Trial& t) {
    Shape x;
    const TraceGeometry geometry = trace(t, x);
    t.Run(TraceOp{geometry.task, t.Values(x), t.Values(geometry.result)});
  }};
  cases[TraceGradientOp::kName] = {[=](Trial& t) {
    Shape x;
    const TraceGeometry geometry = trace(t, x);
    t.Run(TraceGradientOp{geometry.task, t.Values(geometry.result), t.Values(x)});
  }};
  cases[LookUpOp::kName] = {[](Trial& t) {
    const Shape s = DrawMatrix(t);
    t.Run(LookUpOp{t.Whole({s[0]}, s[1] + 1), s[1], t.Toss() ? t.Values({s[1], s[1]}) : Blob(),
                   t.Values(s), t.Toss() ? std::optional(1) : std::nullopt});
  }};
  cases[SumByIdOp::kName] = {[](Trial& t) {
    const Shape s = DrawMatrix(t);
    const int64_t vocabulary = t.Toss() ? t.Draw(1, 40) : t.Draw(400, 900);
    t.Run(SumByIdOp{t.Whole({s[0]}, t.Toss() ? vocabulary + 1 : 9), t.Values(s),
                    t.Master({vocabulary, s[1]})});
  }};
}

BatchNormTask DrawBatchNorm(Trial& t) {
  const Shape x{t.Draw(4, 12), t.Toss() ? 8 * t.Draw(1, 40) : t.Draw(1, 40), t.Draw(2, 30)};
  const Shape each{x[1]};
  BatchNormTask task{.pixels = x[2],
                     .momentum = 0.1,
                     .epsilon = 1e-3,
                     .from_batch = t.Draw(0, 3) > 0,
                     .f = {static_cast<NormActivation::Kind>(t.Draw(0, 6)), 0.25},
                     .has_residual = t.Draw(0, 3) == 0,
                     .step = t.Step(x[0], 3),
                     .x = t.Values(x)};
  if (task.has_residual) task.residual = t.Values(x);
  if (task.has_residual) task.f.kind = static_cast<NormActivation::Kind>(t.Draw(0, 1));
  task.y = t.Values(x);
  task.weight = t.Master(each, -4, 4);
  task.bias = t.Master(each);
  task.running_mean = t.Master(each);
  task.running_var = t.Master(each, 0.5, 2);
  task.statistics = t.MasterScratch(BatchNormStatistics(task.x.spec()).shape);
  task.parts = t.MasterScratch(BatchNormScratch(task.x.spec()).shape);
  return task;
}

LayerNormTask DrawLayerNorm(Trial& t) {
  const Shape x = t.Draw(0, 2) == 0 ? Shape{t.Draw(1, 5), 8 * t.Draw(30, 2100)}
                  : t.Toss()        ? Shape{t.Draw(1, 90), 8 * t.Draw(1, t.Toss() ? 16 : 130)}
                                    : Shape{t.Draw(1, 30), t.Draw(4, 300)};
  return {1e-3,
          t.Values(x),
          t.Master(x.Row()),
          t.Master({x[0], 2}, 0.5, 1),
          t.Master(x.Row()),
          t.Values(x),
          t.Values(x),
          t.Values(x),
          t.Toss() ? t.Values(x) : Blob(),
          t.Master(x.Row()),
          t.Master(x.Row())};
}

CellBlobs DrawCell(Trial& t, Cell cell, bool backward) {
  const int64_t rows = t.Draw(1, 5);
  const int64_t width = t.Draw(1, 40);
  const Shape y{rows, 3, width};
  const Shape gates{rows, 3, GatesOf(cell) * width};
  CellBlobs blobs{t.Values(gates, backward ? 0 : -2, 1), t.Master(y), t.Values(y),
                  t.Values({rows, backward ? width : gates[2]})};
  if (!backward && t.Toss()) {
    blobs.input_bias = t.Values({gates[2]});
    blobs.hidden_bias = t.Values({gates[2]});
  }
  if (t.Toss()) blobs.initial = t.Values({rows, width});
  if (!backward) return blobs;
  blobs.dy = t.Values(y);
  blobs.input_grads = t.Values(gates);
  blobs.hidden_grads = cell == Cell::kGru ? t.Values(gates) : blobs.input_grads;
  blobs.carry = t.Master({rows, width});
  return blobs;
}

void AddNormAndCellCases(Cases& cases) {
  cases[BatchNormOp::kName] = {[](Trial& t) {
    BatchNormTask task = DrawBatchNorm(t);
    if (t.Draw(0, 3) == 0) {
      task.writes = false;
      RunOp(BatchNormOp{task});
      std::swap(task.sums, task.writes);
    }
    t.Run(BatchNormOp{task});
  }};
  cases[BatchNormGradientOp::kName] = {[](Trial& t) {
    BatchNormTask task = DrawBatchNorm(t);
    RunOp(BatchNormOp{task});
    task.dy = t.Values(task.x.shape());
    task.dx = t.Values(task.x.shape());
    if (task.has_residual) task.residual_grad = t.Values(task.x.shape());
    task.weight_grad = t.Master(task.weight.shape());
    task.bias_grad = t.Master(task.weight.shape());
    t.Run(BatchNormGradientOp{task});
  }};
  cases[ToMomentsOp::kName] = {[](Trial& t) {
    const BatchNormTask task = DrawBatchNorm(t);
    t.Run(ToMomentsOp{task, t.Master({2, task.channels()}, 0, 1),
                      t.Doubles({2, task.channels()}, 0, 1)});
  }};
  cases[FromMomentsOp::kName] = {[](Trial& t) {
    const BatchNormTask task = DrawBatchNorm(t);
    t.Run(
        FromMomentsOp{task, t.Doubles({2, task.channels()}, 0, 1), t.Master({2, task.channels()})});
  }};
  cases[LayerNormOp::kName] = {[](Trial& t) { t.Run(LayerNormOp{DrawLayerNorm(t)}); }};
  cases[LayerNormGradientOp::kName] = {
      [](Trial& t) { t.Run(LayerNormGradientOp{DrawLayerNorm(t)}); }};
  cases[LayerNormParamGradientOp::kName] = {
      [](Trial& t) { t.Run(LayerNormParamGradientOp{DrawLayerNorm(t)}); }};
  cases[CellOp::kName] = {[](Trial& t) {
    const Cell cell = t.Toss() ? Cell::kGru : Cell::kLstm;
    t.Run(CellOp{cell, DrawCell(t, cell, false), t.Draw(0, 2)});
  }};
  cases[CellGradientOp::kName] = {[](Trial& t) {
    const Cell cell = t.Toss() ? Cell::kGru : Cell::kLstm;
    t.Run(CellGradientOp{cell, DrawCell(t, cell, true), t.Draw(0, 2)});
  }};
}

void AddLrnCases(Cases& cases) {
  cases[LrnOp::kName] = {[](Trial& t) {
    const Shape s = DrawMatrix(t);
    t.Run(LrnOp{{s[1], t.Draw(1, 5), 0.5, t.Toss() ? 0.75 : 0.6, 2}, t.Values(s), t.Values(s)});
  }};
  cases[LrnGradientOp::kName] = {[](Trial& t) {
    const Shape s = DrawMatrix(t);
    t.Run(LrnGradientOp{{s[1], t.Draw(1, 5), 0.5, 0.75, 2},
                        t.Values(s),
                        t.Values(s),
                        t.MasterScratch(s.Batched(2)),
                        t.Values(s)});
  }};
}

// Cuts 2 x 5 x 6 out of images of 2 x 7 x 8.
ImageGatherTask DrawCut(Trial& t, bool augments) {
  return {{9, t.Toss(), Random(5)},
          2,
          7,
          8,
          5,
          6,
          t.Toss(),
          augments ? t.Draw(0, 2) : 0,
          t.Toss(),
          augments ? t.Draw(0, 3) : 0,
          t.OnDevice<double>({0.5, 0.25, -1, 0.125})};
}

void AddBatchCases(Cases& cases) {
  const auto draws = [](Trial& t) {
    return Blob({4, sizeof(ImageGatherTask::Draw)}, DType::kUInt8, t.device());
  };
  cases[GatherRowsOp::kName] = {[](Trial& t) {
    const Shape s = DrawMatrix(t);
    const Shape all{s[0] + 3, s[1]};
    const bool labelled = t.Toss();
    t.Run(GatherRowsOp{{all[0], t.Toss(), Random(5)},
                       t.Step(s[0]),
                       0.5,
                       0.25,
                       {t.Toss() ? t.Master(all) : t.Whole(all, 256, DType::kUInt8),
                        labelled ? t.Whole({all[0], 2}, 99) : Blob()},
                       Blob({s[0]}, DType::kInt64, t.device()),
                       {t.Values(s), labelled ? t.Whole({s[0], 2}, 99) : Blob()}});
  }};
  cases[GatherIntegersOp::kName] = {[](Trial& t) {
    const Shape s = DrawMatrix(t);
    const Shape all{s[0] + 3, s[1]};
    const DType stored = std::array{DType::kUInt8, DType::kInt32, DType::kFloat32}[t.Draw(0, 2)];
    t.Run(GatherIntegersOp{{all[0], t.Toss(), Random(5)},
                           t.Step(s[0]),
                           {t.Whole(all, 256, stored), t.Whole({all[0], 3}, 99)},
                           Blob({s[0]}, DType::kInt64, t.device()),
                           {t.Whole(s, 9), t.Whole({s[0], 3}, 99)}});
  }};
  cases[ToIntegersOp::kName] = {[](Trial& t) {
    const Shape s = DrawMatrix(t);
    t.Run(ToIntegersOp{t.Values(s, -300, 300), t.Whole(s, 9)});
  }};
  cases[FromIntegersOp::kName] = {[](Trial& t) {
    const Shape s = DrawMatrix(t);
    t.Run(FromIntegersOp{t.Whole(s, 256), t.Values(s)});
  }};
  cases[GatherImagesOp::kName] = {[=](Trial& t) {
    t.Run(GatherImagesOp{DrawCut(t, true),
                         t.Step(4),
                         {t.Whole({9, 2, 7, 8}, 256, DType::kUInt8), t.Whole({9}, 99)},
                         draws(t),
                         {t.Values({4, 2, 5, 6}), t.Whole({4}, 99)}});
  }};
  cases[CutImagesOp::kName] = {
      [=](Trial& t) {
        t.Run(CutImagesOp{DrawCut(t, false), t.Step(4), t.Values({4, 2, 7, 8}), draws(t),
                          t.Values({4, 2, 5, 6})});
      },
      false};
  cases[CutImagesGradientOp::kName] = {
      [=](Trial& t) {
        const ImageGatherTask task = DrawCut(t, false);
        const Blob drawn = draws(t);
        RunOp(
            CutImagesOp{task, t.Step(4), t.Scratch({4, 2, 7, 8}), drawn, t.Scratch({4, 2, 5, 6})});
        t.Run(CutImagesGradientOp{task, t.Values({4, 2, 5, 6}), drawn, t.Values({4, 2, 7, 8})});
      },
      false};
}

void AddLossCases(Cases& cases) {
  cases[CrossEntropyOp::kName] = {[](Trial& t) {
    const int64_t rows = t.Draw(1, 30);
    ClassLabels rule{t.Toss()   ? t.Draw(2049, 9000)
                     : t.Toss() ? t.Draw(3, 12)
                                : t.Draw(3, 300),
                     t.Draw(1, 3),
                     static_cast<int>(t.Draw(1, 2)),
                     0.5,
                     t.Toss() ? 0.1 : 0,
                     t.Toss(),
                     1};
    if (t.Toss()) {
      std::vector<double> weights(rule.classes, 2);
      weights[0] += static_cast<double>(rule.classes);
      rule.weights = t.OnDevice(weights);
      rule.mean_weight = 3;
    }
    const bool in_place = t.Toss();
    const Shape s{rows * rule.lines_in_row, in_place ? RoundUp(rule.classes, 8) : rule.classes};
    const Blob scores = t.Values(s, -5, 0);
    const Blob labels = t.Whole({s[0]}, rule.classes);
    const Blob result = t.Values(s);
    CrossEntropyOp op{rule, &scores, &labels, t.Step(rows), t.Toss(), t.NewMetric(), t.NewMetric()};
    if (in_place) {
      op.softmax = true;
      op.gradient = &scores;
    } else {
      (op.softmax && t.Toss() ? op.probabilities : op.gradient) = &result;
    }
    t.Run(op);
  }};
  const auto add = [&](const char* name, const auto& make) {
    cases[name] = {[=](Trial& t) { make(t, DrawMatrix(t)); }, false};
  };
  add(SquaredErrorOp::kName, [](Trial& t, const Shape& s) {
    t.Run(
        SquaredErrorOp{t.Values(s), t.Values(s), 0.5, t.Step(s[0]), t.NewMetric(), t.NewMetric()});
  });
  add(SquaredErrorGradientOp::kName, [](Trial& t, const Shape& s) {
    t.Run(SquaredErrorGradientOp{t.Values(s), t.Values(s), static_cast<double>(s.size()),
                                 t.Step(s[0]), t.Values(s)});
  });
  add(SigmoidLossOp::kName, [](Trial& t, const Shape& s) {
    t.Run(SigmoidLossOp{t.Values(s), t.Toss() ? t.Values(s, 0, 1) : t.Whole(s, 2), 0.5,
                        t.Step(s[0]), t.NewMetric(), t.NewMetric()});
  });
  add(SigmoidLossGradientOp::kName, [](Trial& t, const Shape& s) {
    t.Run(SigmoidLossGradientOp{t.Values(s), t.Values(s, 0, 1), static_cast<double>(s.size()),
                                t.Step(s[0]), t.Values(s), t.Values(s)});
  });
  add(SampleOp::kName, [](Trial& t, const Shape& s) {
    t.Run(SampleOp{Random(3), t.Step(s[0]), t.tested() == DType::kFloat32 && t.Toss(),
                   t.Values(s, 0, 1), t.Values(s)});
  });
  add(ContrastOp::kName, [](Trial& t, const Shape& s) {
    t.Run(ContrastOp{t.Values(s), t.Values(s), t.Step(s[0]), t.Values(s.Batched(2))});
  });
  add(SquaredDistanceOp::kName, [](Trial& t, const Shape& s) {
    t.Run(SquaredDistanceOp{t.Values(s), t.Values(s), t.Step(s[0]), t.NewMetric()});
  });
  add(RandomLossOp::kName, [](Trial& t, const Shape& s) {
    t.Run(RandomLossOp{Random(3), t.Step(s[0]), t.Values(s), t.NewMetric()});
  });
  add(RandomLossGradientOp::kName, [](Trial& t, const Shape& s) {
    t.Run(RandomLossGradientOp{Random(3), t.Step(s[0]), t.Values(s)});
  });
  add(TopKOp::kName, [](Trial& t, const Shape& s) {
    t.Run(TopKOp{t.Values(s), t.Values({s[0], t.Draw(1, s[1])})});
  });
}

}  // namespace

std::map<std::string, KernelCase> KernelCases() {
  Cases cases;
  AddElementwiseCases(cases);
  AddMatrixCases(cases);
  AddNormAndCellCases(cases);
  AddLrnCases(cases);
  AddWindowCases(cases);
  AddBatchCases(cases);
  AddUpdateCases(cases);
  AddVisionCases(cases);
  AddLossCases(cases);
  AddFormulaCases(cases);
  AddSequenceCases(cases);
  return cases;
}

}  // namespace lamina::test
