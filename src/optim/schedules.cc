// The built-in schedules. L is base_lr, s the step, and F change_freq.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/fail.h"
#include "lamina/job.pb.h"
#include "lamina/schedule.h"

namespace lamina {
namespace {

using Conf = LearningRateProto;

double AsDouble(int64_t count) { return static_cast<double>(count); }

double Fixed(const Conf& conf, double, double) { return conf.base_lr(); }

// L gamma^floor(s / F)
double Step(const Conf& conf, double step, double) {
  const StepProto& own = conf.step_conf();
  return conf.base_lr() * std::pow(own.gamma(), std::floor(step / AsDouble(own.change_freq())));
}

// L / 2^(s / F)
double Exponential(const Conf& conf, double step, double) {
  return conf.base_lr() * std::exp2(-step / AsDouble(conf.exponential_conf().change_freq()));
}

// From L to final_lr in F steps, and then final_lr.
double Linear(const Conf& conf, double step, double) {
  const LinearProto& own = conf.linear_conf();
  return std::lerp(conf.base_lr(), own.final_lr(),
                   std::min(step / AsDouble(own.change_freq()), 1.0));
}

// L (1 + gamma s)^-pow
double Inverse(const Conf& conf, double step, double) {
  const InverseProto& own = conf.inverse_conf();
  return conf.base_lr() * std::pow(1 + own.gamma() * step, -own.pow());
}

// L / (1 + s / final_lr)
double InverseT(const Conf& conf, double step, double) {
  return conf.base_lr() / (1 + step / conf.inverset_conf().final_lr());
}

// Half a cosine from L to 0, over the steps after the warm-up.
double Cosine(const Conf& conf, double step, double total) {
  const double warmup = AsDouble(conf.warmup_steps());
  const double fraction = (step - warmup) / std::max(total - warmup, 1.0);
  return conf.base_lr() * (1 + std::cos(std::numbers::pi * fraction)) / 2;
}

template <double (*kRate)(const Conf& conf, double step, double total)>
class FormulaSchedule : public Schedule {
 public:
  void Setup(const Conf& conf, int64_t total_steps) override {
    conf_ = conf;
    total_ = AsDouble(total_steps);
  }
  double Rate(int64_t step) const override { return kRate(conf_, AsDouble(step), total_); }

 private:
  Conf conf_;
  double total_ = 0;
};

// step_lr[i] for the last i with step[i] <= s, and step_lr[0] before the first.
class FixedStepSchedule : public Schedule {
 public:
  void Setup(const Conf& conf, int64_t) override {
    table_ = conf.fixedstep_conf();
    if (table_.step_size() == 0 || table_.step_size() != table_.step_lr_size()) {
      Fail("fixedstep_conf has {} of step and {} of step_lr, and needs pairs of them",
           table_.step_size(), table_.step_lr_size());
    }
    if (!std::is_sorted(table_.step().begin(), table_.step().end())) {
      Fail("fixedstep_conf's steps must be in rising order");
    }
  }
  double Rate(int64_t step) const override {
    const auto reached = std::upper_bound(table_.step().begin(), table_.step().end(), step);
    return table_.step_lr(std::max(static_cast<int>(reached - table_.step().begin()) - 1, 0));
  }

 private:
  FixedStepProto table_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<FormulaSchedule<Fixed>>("kFixed");
  registry.Add<FormulaSchedule<Cosine>>("kCosine");
  registry.Add<FormulaSchedule<Step>>("kStep", {.settings = {"step_conf"}});
  registry.Add<FormulaSchedule<Exponential>>("kExponential", {.settings = {"exponential_conf"}});
  registry.Add<FormulaSchedule<Linear>>("kLinear", {.settings = {"linear_conf"}});
  registry.Add<FormulaSchedule<Inverse>>("kInverse", {.settings = {"inverse_conf"}});
  registry.Add<FormulaSchedule<InverseT>>("kInverseT", {.settings = {"inverset_conf"}});
  registry.Add<FixedStepSchedule>("kFixedStep", {.settings = {"fixedstep_conf"}});
}

}  // namespace lamina
