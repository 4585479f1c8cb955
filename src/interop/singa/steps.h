// The steps of RewriteSingaForms, in their order.
#pragma once

#include <vector>

#include "job/layer_list.h"

namespace lamina::singa {

using Layers = std::vector<PlacedLayer>;

void RewriteInputs(const Job& job, Layers& layers);
void RewriteParams(const Job& job, Layers& layers);
void JoinRbms(const Job& job, Layers& layers);
void Unroll(const Job& job, Layers& layers);
void RewriteSampling(const Job& job, Layers& layers);

// Makes a layer a mere view of `source`, in the same nets and under the same name.
void MakeView(LayerProto& conf, const std::string& source);

void HoldAtZero(ParamProto& param);

// The layers of that name that are in a net with `reader`.
std::vector<PlacedLayer*> Named(Layers& layers, const std::string& name, const LayerProto& reader);
bool IsInput(const LayerProto& conf);

}  // namespace lamina::singa
