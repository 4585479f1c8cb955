// Short names for what a layer declares. The public header nests them, so that they cannot clash
// with a plugin's own names.
#pragma once

#include "lamina/layer.h"

namespace lamina {

using Layout = SetupContext::Layout;
using Trait = SetupContext::Trait;
using ParamTrait = SetupContext::ParamTrait;

}  // namespace lamina
