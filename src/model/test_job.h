#pragma once

#include "job/net_spec.h"
#include "lamina/driver.h"

namespace lamina {

// Runs a job's test net alone, for its test_steps, on the params of its checkpoint_path. `device`
// is as in TrainOptions.
Scores TestJob(const Job& job, const std::string& device);

// The net that Test runs, reading what the options name. `extra` adds to the settings of a table.
NetSpec NetToTest(const std::filesystem::path& model, const Job& job, const TestOptions& options,
                  const TableProto& extra, const NamedFiles& named = {});
Scores Test(const std::filesystem::path& model, const TestOptions& options,
            const TableProto& extra);

}  // namespace lamina
