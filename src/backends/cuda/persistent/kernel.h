#pragma once

#include "persistent/launcher.h"

namespace lamina::cuda::persistent {

void LaunchTeams(Device& device, const lamina::persistent::Launcher::Work& work);

}  // namespace lamina::cuda::persistent
