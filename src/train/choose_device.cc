#include "train/choose_device.h"

#include <algorithm>

#include "base/fail.h"
#include "base/log.h"
#include "interop/singa/rewrite.h"
#include "lamina/job.pb.h"
#include "runtime/module.h"

namespace lamina {
namespace {

void WarnOfOtherCounts(const Job& job, size_t cards, const Ranks& ranks) {
  if (const int64_t workers = WorkersIn(job); workers > 1 && workers != ranks.size()) {
    Warn("{}: the job asks for {} workers, and runs as {}", job.Where("cluster"), workers,
         ranks.several() ? fmt::format("{} ranks", ranks.size())
                         : "one, on the whole batch; lamina train --ranks starts several");
  } else if (cards > 1 && !ranks.several()) {
    Warn("{}: {} GPUs are named, and this process runs on the first", job.Where("gpu"), cards);
  }
}

}  // namespace

std::vector<int> NamedGpus(const Job& job, const std::string& asked) {
  if (asked.empty()) return {job.proto().gpu().begin(), job.proto().gpu().end()};
  return asked.starts_with("gpu") ? GpusIn(asked) : std::vector<int>();
}

int RanksForGpus(const Job& job, const std::string& asked) {
  const std::vector<int> cards = NamedGpus(job, asked);
  if (cards.size() < 2) return 1;
  // A job that was written for SINGA's workers still runs on a machine with fewer cards.
  const bool makes_do =
      asked.empty() && WorkersIn(job) > 1 && std::ranges::max(cards) >= CountGpus();
  return makes_do ? 1 : static_cast<int>(cards.size());
}

Device& ChooseDevice(Job& job, const std::string& asked, const Ranks& ranks) {
  std::vector<int> cards = NamedGpus(job, asked);
  WarnOfOtherCounts(job, cards.size(), ranks);
  std::string name = asked.empty() ? "auto" : asked;
  if (!cards.empty()) {
    name = fmt::format("gpu:{}", cards[ranks.local_rank() % cards.size()]);
  } else if (ranks.several() && (name == "auto" || name == "gpu") && CountGpus() > 0) {
    name = fmt::format("gpu:{}", ranks.local_rank() % CountGpus());
  } else if (name == "gpu") {
    cards = {0};
  }
  const auto open = [&]() -> Device& { return OpenDevice(name); };
  Device& device = asked.empty() && !cards.empty() ? At(job.Where("gpu"), open) : open();
  job.proto().mutable_gpu()->Assign(cards.begin(), cards.end());
  return device;
}

}  // namespace lamina
