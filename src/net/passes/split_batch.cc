#include "base/fail.h"
#include "base/text.h"
#include "net/plan.h"

namespace lamina {

std::string DescribeParts(const Division& division) {
  const std::string ranks = fmt::format("{} ranks", division.ranks);
  const std::string passes = fmt::format("an accumulation of {}", division.passes);
  return division.passes == 1 ? ranks : division.ranks == 1 ? passes : ranks + " and " + passes;
}

std::string DescribeShares(const Batches& batches) {
  const Division& division = batches.division;
  const int64_t passes = batches.PassesIn(0);
  const int64_t rows = batches.At(0).rows;
  const int64_t most = CeilDiv(rows, passes * division.ranks);
  const int64_t least = rows / (passes * division.ranks);
  return fmt::format("{} a batch: {}{}{}{}", Plural(rows, "row"), FormatCount(most),
                     least < most ? " or " + FormatCount(least) : "",
                     division.ranks > 1 ? fmt::format(" for each of {} ranks", division.ranks) : "",
                     division.passes > 1 ? " in each of " + Plural(passes, "pass") : "");
}

void Divide(Plan& plan, const Batches& batches) {
  const Division& division = batches.division;
  if (division.whole()) return;
  const std::string parts = DescribeParts(division);
  const bool even = batches.share_size() * division.ranks * division.passes == batches.batch_size;
  for (const Node& node : plan.nodes) {
    const std::string& place = node.spec->place;
    if (node.declared.remembers_rows) {
      Fail("{}: it carries each row's state to the next step, which it cannot with {}", place,
           parts);
    }
    if (node.declared.changes_batch && !even) {
      Fail("{}: it cuts or joins along the batch, so with {} the batchsize must divide evenly",
           place, parts);
    }
    if (node.writes_rows() && division.ranks > 1)
      Fail("{}: {} cannot all write its rows; take it out of the train net", place, parts);
    for (size_t i = 0; i < node.params.size(); ++i) {
      const Declaration::Param& declared = node.declared.params[i];
      if (declared.state && !declared.agreed && !node.params[i]->from_file && division.ranks > 1)
        node.params[i]->drifts = true;
    }
  }
}

}  // namespace lamina
