#include "optim/rules.h"

#include <utility>

#include "base/fail.h"
#include "base/log.h"
#include "job/settings.h"

namespace lamina {
namespace {

// The rule, and which block of settings it reads.
std::pair<UpdateRule, std::string> RuleOf(const UpdaterProto& conf) {
  using R = UpdateRule;
  const AdamProto& adam = conf.type() == kAdamMax ? conf.adammax_conf() : conf.adam_conf();
  switch (conf.type()) {
    case kSGD:
      return {{conf.momentum() == 0 ? R::kSgd : R::kMomentum, conf.momentum()}, ""};
    case kNesterov:
      return {{R::kNesterov, conf.momentum()}, ""};
    case kAdaGrad:
      return {{R::kAdaGrad}, ""};
    case kRMSProp:
      return {{R::kRmsProp, conf.rmsprop_conf().rho()}, "rmsprop_conf"};
    case kAdaDelta:
      return {{R::kAdaDelta, conf.adadelta_conf().rho()}, "adadelta_conf"};
    case kAdam:
      return {{R::kAdam, adam.beta1(), adam.beta2()}, "adam_conf"};
    case kAdamW:
      return {{R::kAdamW, adam.beta1(), adam.beta2()}, "adam_conf"};
    case kAdamMax:
      return {{R::kAdaMax, adam.beta1(), adam.beta2()}, "adammax_conf"};
    case kMuon:
    case kUserUpdater:
      break;
  }
  Fail("the job needs an updater with a type, such as updater {{ type: kAdam }}");
}

}  // namespace

UpdateRule ReadRule(const UpdaterProto& conf, const std::string& place) {
  auto [rule, block] = RuleOf(conf);
  WarnOfUnreadBlocks(conf, {.settings = {block}}, place);
  const bool adaptive = conf.type() != kSGD && conf.type() != kNesterov;
  if (adaptive ? conf.momentum() != 0 : conf.has_delta())
    Warn("{}: {} has no effect on this type", place, adaptive ? "momentum" : "delta");
  rule.epsilon = conf.delta();
  return rule;
}

std::vector<std::string> StateNamesOf(UpdateRule::Kind kind) {
  using R = UpdateRule;
  switch (kind) {
    case R::kMomentum:
    case R::kNesterov:
      return {"momentum"};
    case R::kAdaGrad:
      return {"sum_of_squares"};
    case R::kRmsProp:
      return {"mean_square"};
    case R::kAdaDelta:
      return {"mean_square", "mean_square_update"};
    case R::kAdam:
    case R::kAdamW:
      return {"first_moment", "second_moment"};
    case R::kAdaMax:
      return {"first_moment", "infinity_norm"};
    case R::kSgd:
      break;
  }
  return {};
}

}  // namespace lamina
