#include "net/passes/check_fusion.h"

#include <fmt/ranges.h>

#include "base/fail.h"
#include "base/text.h"

namespace lamina {
namespace {

void CheckFusedParams(const Node& fused) {
  const std::vector<Declaration::Param>& declared = fused.declared.params;
  if (declared.size() != fused.params.size()) {
    Fail("its layer declares {}, and those that it replaces have {}",
         Plural(std::ssize(declared), "param"), fused.params.size());
  }
  for (size_t i = 0; i < declared.size(); ++i) {
    const Param& param = *fused.params[i];
    if (declared[i].shape.size() == param.shape.size()) continue;
    Fail("its layer declares param {} as {}, and \"{}\" is {}", i, declared[i].shape.ToString(),
         param.name, param.shape.ToString());
  }
}

void CheckFusedOutputs(const Node& fused, const Node& last) {
  const auto describe = [](const Declaration& declared) {
    std::vector<std::string> parts;
    for (const auto& [spec, view_of] : declared.outputs)
      parts.push_back(fmt::format("{}{} {}", view_of ? "a view of " : "", NameOf(spec.dtype),
                                  spec.shape.ToString()));
    for (const std::string& metric : declared.metrics) parts.push_back("the metric " + metric);
    return parts.empty() ? "nothing" : fmt::to_string(fmt::join(parts, ", "));
  };
  if (describe(fused.declared) == describe(last.declared)) return;
  Fail("its layer gives {}, and must give what layer \"{}\" does: {}", describe(fused.declared),
       last.name, describe(last.declared));
}

void CheckFusedLayouts(const Plan& plan, const std::vector<int>& tensors, Layout declared,
                       const char* role) {
  for (const int id : tensors) {
    const Tensor& tensor = plan.tensors[id];
    if (tensor.layout == declared || !LayoutMatters(tensor.spec.shape) ||
        !IsFloating(tensor.spec.dtype))
      continue;
    Fail("the {} {} is {}, and its layer must say so with UseLayouts", role,
         tensor.spec.shape.ToString(),
         tensor.layout == Layout::kPlanar ? "planar" : "stored with its channels last");
  }
}

}  // namespace

Fusion::Replacement CheckedMatch(const Fusion& rule, const std::string& name, const Chain& chain) {
  const std::string& head = chain.entries[0].conf->name();
  return At(fmt::format("the fusion \"{}\", at layer \"{}\"", name, head), [&] {
    Fusion::Replacement match = rule.Match(chain);
    if (match.count < 0 || match.count > std::ssize(chain.entries))
      Fail("it replaces {} layers of a chain of {}", match.count, chain.entries.size());
    if (match.count > 0 && match.layer == nullptr)
      Fail("it replaces {}, and gives no layer", Plural(match.count, "layer"));
    if (match.count == 0 || !match.layer->Supports(chain.dtype)) match = {};
    return match;
  });
}

void CheckReplacement(const Plan& plan, const Node& fused, const Node& last) {
  At(fmt::format("the fusion \"{}\" of {}", fused.fusion, fused.name), [&] {
    CheckFusedParams(fused);
    CheckFusedOutputs(fused, last);
    CheckFusedLayouts(plan, fused.sources, fused.declared.source_layout, "source");
    CheckFusedLayouts(plan, fused.outputs, fused.declared.output_layout, "output");
  });
}

}  // namespace lamina
