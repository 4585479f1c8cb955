// A model file is data: it holds no path to code, only the names of the types that it needs.
#pragma once

#include <string>

#include "lamina/job.pb.h"

namespace lamina {

// The job's layer types that are not built in, each with its settings and its plugin's file name,
// as JSON. Empty if there are none.
std::string DescribePluginNeeds(const JobProto& job);

// Throws Error, naming what is missing, unless all of those are registered.
void RequirePluginNeeds(const std::string& needs);

// A model's job may switch off a plugin's fusion, and that is no reason to need the plugin.
void ForgetAbsentPasses(JobProto& job);

}  // namespace lamina
