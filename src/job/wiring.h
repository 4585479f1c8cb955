#pragma once

#include <string>
#include <vector>

#include "job/net_spec.h"

namespace lamina {

// Resolves `srclayers` and its defaults, and puts the layers in order. Refuses unknown sources,
// repeated names and cycles.
NetSpec Wire(const Job& job, Phase phase, std::vector<LayerSpec> layers);

// The path of a job's layer, for Job::Where.
std::string LayerPath(int index);

}  // namespace lamina
