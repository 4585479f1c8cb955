#pragma once

#include <functional>

#include "cli/flags.h"
#include "runtime/ranks.h"

namespace lamina::cli {

// For a command that several ranks can run together.
struct RankFlags : JobFlags {
  std::string ranks;
  const char* rank_help =
      "Processes that share each batch; the default is one, or one for each GPU named";

  void Declare(Arguments& arguments) override;
  // What --ranks or the named GPUs ask for.
  int Wanted(const Job& job) const;
  // Loads the job, and calls `work` on every rank, starting those if no launcher has. Returns the
  // exit status.
  int Run(const std::function<int(Job, Ranks&)>& work) const;
};

}  // namespace lamina::cli
