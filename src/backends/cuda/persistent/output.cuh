// What becomes of four neighbouring results of an instruction; see Output.
#pragma once

#include "backends/cuda/kernels/activation.cuh"
#include "backends/cuda/persistent/frame.cuh"
#include "ops/update_rule.h"

namespace lamina::cuda::persistent {

// Calls `work.operator()<kind>()` for the one of `kKinds` that equals `kind`.
template <auto... kKinds, class Kind, class Work>
__device__ inline void Dispatch(Kind kind, const Work& work) {
  (void)((kind == kKinds && (work.template operator()<kKinds>(), true)) || ...);
}

// The optimizer state should leave the caches before a workspace in global memory does.
template <bool kKeeps>
__device__ inline Four LoadState(const float* from) {
  if (kKeeps) return Four::Load(from).Whole();
  const float4 state = __ldcs(reinterpret_cast<const float4*>(from));
  return {{state.x, state.y, state.z, state.w}};
}
template <bool kKeeps>
__device__ inline void StoreState(float* to, const Four& state) {
  if (kKeeps) return StoreFour(to, state);
  __stcs(reinterpret_cast<float4*>(to), {state.at[0], state.at[1], state.at[2], state.at[3]});
}

template <class F>
__device__ inline ElementUpdate<float>* UpdateOf(const F& frame, int ahead, int param) {
  const Member& member = OwnMember();
  return reinterpret_cast<ElementUpdate<float>*>(frame.At(member.lookahead.updates)) +
         ahead * member.param_count + param;
}

// Some packs of a param and of its optimizer state, in registers. Pack i lies `place(i)` after
// `weights`, and after `state` in the state's first buffer. Padding has the gradient 0, and so
// stays 0.
template <class F, int kCount, class Place>
class ParamPacks {
 public:
  __device__ ParamPacks(const F& frame, const Output& output, int weights, int state, Place place)
      : frame_(frame),
        output_(output),
        place_(place),
        kind_(OwnMember().rule.kind),
        weights_(frame.At(weights)),
        states_{frame.InGlobal(state), frame.InGlobal(state + output.state_stride)} {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      own_[i][0] = Four::Load(weights_ + place(i)).Whole();
      for (int s = 0; s < 2; ++s) {
        if (s < UpdateRule::StateCount(kind_))
          own_[i][1 + s] = LoadState<F::kShared>(states_[s] + place(i));
      }
    }
  }

  __device__ void Update(const Four (&gradients)[kCount]) {
    using R = UpdateRule;
    ElementUpdate<float> update = *UpdateOf(frame_, frame_.ahead, output_.param);
    if (output_.clip_factor >= 0) update.Scale(*frame_.At(output_.clip_factor));
    float check = 0;
    Dispatch<R::kAdam, R::kAdamW, R::kSgd, R::kMomentum, R::kNesterov, R::kAdaGrad, R::kRmsProp,
             R::kAdaDelta, R::kAdaMax>(kind_, [&]<R::Kind kKind>() {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        auto& [w, h, u] = own_[i];
        for (int e = 0; e < 4; ++e)
          check += update.template Apply<kKind>(gradients[i].at[e], w.at[e], h.at[e], u.at[e]);
        StoreFour(weights_ + place_(i), w);
        for (int s = 0; s < R::StateCount(kKind); ++s)
          StoreState<F::kShared>(states_[s] + place_(i), own_[i][1 + s]);
      }
    });
    if (check != 0) frame_.FlagNonFinite();
  }

 private:
  const F& frame_;
  const Output& output_;
  Place place_;
  UpdateRule::Kind kind_;
  float* weights_;
  float* states_[2];
  Four own_[kCount][3] = {};
};

template <int kCount, class F, class Place>
__device__ inline ParamPacks<F, kCount, Place> LoadPacks(const F& frame, const Output& output,
                                                         int weights, int state, Place place) {
  return {frame, output, weights, state, place};
}

// `offset` counts from the start of the param.
template <class F>
__device__ __noinline__ void UpdatePack(const Output& output, int offset, Four gradient) {
  __builtin_assume(__isShared(&output));
  const F frame = F::Current();
  const Four gradients[] = {gradient};
  LoadPacks<1>(frame, output, output.to.offset + offset, output.state + offset, [](int) {
    return 0;
  }).Update(gradients);
}

// Any activation, and dropout.
template <class F>
__device__ __noinline__ Four ApplyEpilogue(const Output& output, int row, int column, Four z) {
  const F frame = F::Current();
  using Kind = Activation::Kind;
  __builtin_assume(__isShared(&output));
  const Epilogue& epilogue = output.epilogue;
  Four y = z;
  Four derivatives = Splat(1);
  Dispatch<Kind::kRelu, Kind::kLeakyRelu, Kind::kSigmoid, Kind::kTanh, Kind::kScaledTanh,
           Kind::kSoftRelu, Kind::kSoftReluByOutput, Kind::kGelu>(
      epilogue.activation, [&]<Kind kKind>() {
        const Function<kKind, float> f{epilogue.parameter};
        constexpr bool kReadsInput =
            kKind == Kind::kGelu || kKind == Kind::kSoftRelu || kKind == Kind::kLeakyRelu;
        y = FourOf([&](int e) { return f(0, z.at[e]); });
        derivatives = FourOf([&](int e) { return f(0, kReadsInput ? z.at[e] : y.at[e], 1); });
      });
  if (epilogue.drop_ratio > 0) {
    const Random draws =
        epilogue.random.Fork(frame.step()).From(int64_t{row} * output.width + column);
    const Four kept = FourOf(
        [&](int e) { return draws.Uniform(e) < epilogue.drop_ratio ? 0 : epilogue.kept_scale; });
    y = y * kept;
    derivatives = derivatives * kept;
  }
  if (output.derivatives >= 0)
    frame.Store({output.derivatives, output.to.stride}, row, column, derivatives);
  return y;
}

// These keep the output's settings in registers. The row and the column must be in the output.
template <class F>
class ValueWriter {
 public:
  __device__ ValueWriter(const F& frame, const Output& output)
      : frame_(frame),
        output_(output),
        to_(output.to),
        width_(output.width),
        rectifies_(output.epilogue.activation == Activation::Kind::kRelu),
        is_simple_(output.epilogue.drop_ratio == 0 &&
                   (rectifies_ || output.epilogue.activation == Activation::Kind::kIdentity)) {}

  __device__ void Write(int row, int column, Four z) const {
    if (!is_simple_) {
      z = ApplyEpilogue<F>(output_, row, column, z);
    } else if (rectifies_) {
      z = FourOf([&](int e) { return z.at[e] <= 0 ? 0 : z.at[e]; });
    }
    frame_.Store(to_, row, column, First(row < frame_.rows ? width_ - column : 0, z));
  }

 private:
  const F& frame_;
  const Output& output_;
  Matrix to_;
  int width_;
  bool rectifies_, is_simple_;
};

template <class F>
class GradientWriter {
 public:
  __device__ GradientWriter(const F& frame, const Output& output)
      : frame_(frame),
        to_(output.to),
        width_(output.width),
        derivatives_(output.derivatives),
        kept_scale_(output.epilogue.kept_scale),
        rectified_(output.rectified),
        adds_(output.adds) {}

  __device__ void Write(int row, int column, const Four& dy) const {
    const Four kept =
        derivatives_ < 0 ? Splat(1) : frame_.Load({derivatives_, to_.stride}, row, column);
    Four dz = rectified_
                  ? FourOf([&](int e) { return kept.at[e] <= 0 ? 0 : kept_scale_ * dy.at[e]; })
                  : dy * kept;
    if (adds_) dz = dz + frame_.Load(to_, row, column);
    frame_.Store(to_, row, column, First(row < frame_.rows ? width_ - column : 0, dz));
  }

 private:
  const F& frame_;
  Matrix to_;
  int width_, derivatives_;
  float kept_scale_;
  bool rectified_, adds_;
};

template <class F>
__device__ inline void WriteParamGradient(const F& frame, const Output& output, int row, int column,
                                          const Four& gradient) {
  const int offset = F::Offset(output.to, row, column);
  const Four real = First(output.width - column, gradient);
  if (output.kind != Output::Kind::kUpdate) return frame.Store(offset, real);
  UpdatePack<F>(output, offset - output.to.offset, real);
}

// For an instruction whose output may be of any kind.
template <class F>
__device__ inline void Write(const F& frame, const Output& output, int row, int column,
                             const Four& result) {
  switch (output.kind) {
    case Output::Kind::kValue:
      return ValueWriter(frame, output).Write(row, column, result);
    case Output::Kind::kGradient:
      return GradientWriter(frame, output).Write(row, column, result);
    case Output::Kind::kParamGradient:
    case Output::Kind::kUpdate:
      return WriteParamGradient(frame, output, row, column, result);
  }
}

}  // namespace lamina::cuda::persistent
