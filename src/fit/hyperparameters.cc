#include "fit/hyperparameters.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace lamina::fit {

TableProto TableFor(const FitRequest& request, const Encoding& encoding) {
  constexpr int kMostOneHot = 64;  // The statistics stand for the rarer ones.
  TableProto table = request.table;
  table.set_bins(encoding.bins);
  table.set_ranks(true);
  table.set_most_categories(kMostOneHot);
  table.set_target_statistics(true);
  table.set_category_pairs(encoding.category_pairs);
  table.set_relevance_power(encoding.relevance_power);
  table.set_text_features(encoding.text_features);
  return table;
}

int64_t StepsOf(const Network& network, int64_t rows, int64_t batch) {
  return std::max<int64_t>(
      std::llround(network.epochs * static_cast<double>(rows) / static_cast<double>(batch)), 1);
}

std::string Describe(const Encoding& encoding) {
  std::string text =
      fmt::format("{}, relevance power {}", Plural(encoding.bins, "bin"), encoding.relevance_power);
  if (encoding.category_pairs > 0) text += ", pairs of categories";
  if (encoding.text_features > 0) text += ", text";
  return text + (encoding.log_link ? ", log link" : "");
}

std::string Describe(const Network& network) {
  std::string text = fmt::format("{} x {}", network.depth, network.width);
  if (network.gate_decay > 0) text += fmt::format(", gate {:.2g}", network.gate_decay);
  if (network.batch_norm) text += ", batch norm";
  text += fmt::format(", dropout {}", network.dropout);
  if (network.input_dropout > 0) text += fmt::format(" and {}", network.input_dropout);
  return text + fmt::format(", rate {}, decay {}, {:.{}f} epochs", network.rate, network.decay,
                            network.epochs, network.epochs < 10 ? 1 : 0);
}

}  // namespace lamina::fit
