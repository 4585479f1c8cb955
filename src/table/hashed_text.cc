#include "table/hashed_text.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <string>
#include <unordered_set>

#include "base/text.h"
#include "base/unicode.h"
#include "lamina/random.h"

namespace lamina {
namespace {

// A model's weights depend on these terms and their hashes, so neither may change.
std::vector<uint64_t> TermsOf(std::string_view text) {
  constexpr size_t kShortestGram = 2;
  constexpr size_t kLongestGram = 4;
  std::vector<uint64_t> terms;
  const auto add = [&](std::string_view term) {
    terms.push_back(Random(StableHash(term)).Bits(0));
  };
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t end = std::min(text.find_first_of(" \t\r\n", at), text.size());
    const std::string word = ' ' + FoldCaseAndSpace(text.substr(at, end - at)) + ' ';
    at = end;
    if (word.size() == 2) continue;
    add(word);
    std::vector<size_t> starts;  // Of its characters, and then its end.
    for (size_t i = 0; i <= word.size(); ++i) {
      if ((word[i] & 0xC0) != 0x80) starts.push_back(i);
    }
    for (size_t length = kShortestGram; length <= kLongestGram; ++length) {
      for (size_t i = 0; i + length < starts.size(); ++i)
        add(std::string_view(word).substr(starts[i], starts[i + length] - starts[i]));
    }
  }
  std::ranges::sort(terms);
  return terms;
}

int32_t FeatureOf(uint64_t term, int width) { return static_cast<int32_t>((term >> 1) % width); }

}  // namespace

void FindDocumentFrequencies(const Column& column, std::span<const int64_t> rows, int width,
                             FoundColumnProto& found) {
  constexpr size_t kMostRead = 50'000;
  std::vector<std::vector<uint64_t>> texts;
  std::unordered_set<uint64_t> vocabulary;
  for (size_t i = 0; i < rows.size(); i += rows.size() / kMostRead + 1) {
    const double value = column.values[rows[i]];
    if (std::isnan(value)) continue;
    for (const uint64_t term :
         texts.emplace_back(TermsOf(column.spellings[static_cast<size_t>(value)]))) {
      if (std::ssize(vocabulary) < width) vocabulary.insert(term);
    }
  }
  width = std::min(width, static_cast<int>(std::bit_ceil(vocabulary.size())));
  std::vector<double> counts(width);
  std::vector<const void*> last_text(width);
  for (const std::vector<uint64_t>& terms : texts) {
    for (const uint64_t term : terms) {
      const int32_t feature = FeatureOf(term, width);
      if (std::exchange(last_text[feature], &terms) != &terms) ++counts[feature];
    }
  }
  const auto total = static_cast<double>(texts.size());
  for (const double count : counts)
    found.add_idf(count < 2 ? 0 : static_cast<float>(1 + std::log((1 + total) / (1 + count))));
}

SparseFeatures HashText(std::string_view text, const FoundColumnProto& found) {
  constexpr float kNorm = 4;  // Like that of a few columns of numbers.
  const std::vector<uint64_t> terms = TermsOf(text);
  std::map<int32_t, float> sums;
  for (auto run = terms.begin(); run != terms.end();) {
    const auto end = std::upper_bound(run, terms.end(), *run);
    const int32_t feature = FeatureOf(*run, found.idf_size());
    // With a sign from the hash, terms that share a feature cancel on average.
    const float sign = *run % 2 == 0 ? 1 : -1;
    sums[feature] += sign * (1 + std::log(static_cast<float>(end - run))) * found.idf(feature);
    run = end;
  }
  float squares = 0;
  for (const auto& [feature, sum] : sums) squares += sum * sum;
  SparseFeatures features;
  for (const auto& [feature, sum] : sums) {
    if (sum != 0) features.emplace_back(feature, kNorm * sum / std::sqrt(squares));
  }
  return features;
}

}  // namespace lamina
