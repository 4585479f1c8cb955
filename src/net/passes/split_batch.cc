#include "base/fail.h"
#include "base/text.h"
#include "net/plan.h"

namespace lamina {

std::string DescribeParts(const BatchSplit& split) {
  const std::string ranks = fmt::format("{} ranks", split.ranks);
  const std::string micro_batches = fmt::format("an accumulation of {}", split.micro_batches);
  return split.micro_batches == 1 ? ranks
         : split.ranks == 1       ? micro_batches
                                  : ranks + " and " + micro_batches;
}

std::string DescribeShards(const Batches& batches) {
  const BatchSplit& split = batches.split;
  const int64_t micro_batches = batches.MicroBatchesIn(0);
  const int64_t rows = batches.At(0).rows;
  const int64_t most = CeilDiv(rows, micro_batches * split.ranks);
  const int64_t least = rows / (micro_batches * split.ranks);
  return fmt::format(
      "{} a batch: {}{}{}{}", Plural(rows, "row"), FormatCount(most),
      least < most ? " or " + FormatCount(least) : "",
      split.ranks > 1 ? fmt::format(" for each of {} ranks", split.ranks) : "",
      split.micro_batches > 1 ? " in each of " + Plural(micro_batches, "micro-batch") : "");
}

void SplitBatch(Plan& plan, const Batches& batches) {
  const BatchSplit& split = batches.split;
  if (split.whole()) return;
  const std::string parts = DescribeParts(split);
  const bool even = batches.shard_size() * split.ranks * split.micro_batches == batches.batch_size;
  for (const Node& node : plan.nodes) {
    const std::string& place = node.spec->place;
    if (node.declared.Has(Trait::kKeepsRowState)) {
      Fail("{}: it carries each row's state to the next step, which it cannot with {}", place,
           parts);
    }
    if (node.declared.Has(Trait::kChangesBatch) && !even) {
      Fail("{}: it cuts or joins along the batch, so with {} the batchsize must divide evenly",
           place, parts);
    }
    if (node.writes_rows() && split.ranks > 1)
      Fail("{}: {} cannot all write its rows; take it out of the train net", place, parts);
    for (size_t i = 0; i < node.params.size(); ++i) {
      const Declaration::Param& declared = node.declared.params[i];
      if (declared.state && !declared.agreed && !node.params[i]->from_file && split.ranks > 1)
        node.params[i]->drifts = true;
    }
  }
}

}  // namespace lamina
