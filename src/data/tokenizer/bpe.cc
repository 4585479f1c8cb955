// Byte-pair encoding: starts from a word's characters, and keeps merging the pair of neighbours
// that comes first in the list of merges.
#include <queue>
#include <utility>

#include "base/fail.h"
#include "data/tokenizer/model.h"
#include "data/tokenizer/settings.h"
#include "data/vocabulary.h"

namespace lamina::tokenizing {
namespace {

// A merge is written as ["a", "b"], or in older files as "a b".
std::pair<std::string, std::string> PartsOf(const Json& merge) {
  if (merge.is_array()) return {merge.at(0).get<std::string>(), merge.at(1).get<std::string>()};
  const auto& text = merge.get_ref<const std::string&>();
  const size_t space = text.find(' ');
  if (space == std::string::npos) Fail("its merge \"{}\" is not two tokens", text);
  return {text.substr(0, space), text.substr(space + 1)};
}

class Bpe : public Model {
 public:
  Bpe(const Json& settings, const TokenIds& vocabulary)
      : vocabulary_(vocabulary),
        fuses_unknown_(ValueOr(settings, "fuse_unk", false)),
        prefers_whole_words_(ValueOr(settings, "ignore_merges", false)) {
    for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
      if (!ValueOr<std::string>(settings, affix, "").empty())
        Fail("it is BPE with a {}, which Lamina does not support", affix);
    }
    if (ValueOr(settings, "dropout", 0.0) != 0)
      Fail("it is BPE with dropout, which Lamina does not support");
    if (const Json& unknown = Member(settings, "unk_token"); !unknown.is_null())
      unknown_ = vocabulary.Find(unknown.get<std::string>());
    const auto id = [&](const std::string& token) {
      const std::optional<int32_t> found = vocabulary.Find(token);
      if (!found) Fail("a merge needs the token \"{}\", which is not in its vocab", token);
      return *found;
    };
    for (int32_t rank = 0; const Json& merge : settings.at("merges")) {
      const auto [left, right] = PartsOf(merge);
      const int32_t left_id = id(left), right_id = id(right);
      merges_[Key(left_id, right_id)] = {rank++, id(left + right)};
    }
  }

  void Encode(std::string_view word, std::vector<int32_t>& ids) const override {
    if (const auto whole = prefers_whole_words_ ? vocabulary_.Find(word) : std::nullopt)
      return ids.push_back(*whole);
    std::vector<Symbol> symbols = CharactersOf(word);
    MergeAll(symbols);
    for (int64_t i = 0; i < std::ssize(symbols); i = symbols[i].next) ids.push_back(symbols[i].id);
  }

 private:
  static constexpr int32_t kMergedAway = -1;

  struct Merge {
    int32_t rank, id;
  };
  struct Symbol {  // Of a linked list.
    int32_t id;
    int64_t previous, next;
  };

  static uint64_t Key(uint32_t left, uint32_t right) { return uint64_t{left} << 32 | right; }

  // Without an unknown token, a character that the vocabulary lacks is dropped.
  std::vector<Symbol> CharactersOf(std::string_view word) const {
    std::vector<Symbol> symbols;
    symbols.reserve(word.size());
    for (bool after_unknown = false; !word.empty();) {
      const std::string_view character = FirstCharacter(word);
      word.remove_prefix(character.size());
      std::optional<int32_t> id = vocabulary_.Find(character);
      const bool repeats_unknown = std::exchange(after_unknown, !id) && fuses_unknown_;
      if (!id && !repeats_unknown) id = unknown_;
      if (id) symbols.push_back({*id, std::ssize(symbols) - 1, std::ssize(symbols) + 1});
    }
    return symbols;
  }

  // Of that symbol and the next. Null if there is none.
  const Merge* MergeAt(const std::vector<Symbol>& symbols, int64_t i) const {
    if (i < 0 || symbols[i].next == std::ssize(symbols)) return nullptr;
    const auto found = merges_.find(Key(symbols[i].id, symbols[symbols[i].next].id));
    return found == merges_.end() ? nullptr : &found->second;
  }

  void MergeAll(std::vector<Symbol>& symbols) const {
    using Candidate = std::pair<int32_t, int64_t>;  // A merge's rank, and its first symbol.
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
    const auto consider = [&](int64_t i) {
      if (const Merge* merge = MergeAt(symbols, i)) candidates.emplace(merge->rank, i);
    };
    for (int64_t i = 0; i < std::ssize(symbols); ++i) consider(i);
    while (!candidates.empty()) {
      const auto [rank, i] = candidates.top();
      candidates.pop();
      const Merge* merge = MergeAt(symbols, i);
      if (merge == nullptr || merge->rank != rank) continue;  // A symbol has changed since.
      Symbol& second = symbols[symbols[i].next];
      symbols[i].id = merge->id;
      symbols[i].next = second.next;
      second.id = kMergedAway;
      if (second.next < std::ssize(symbols)) symbols[second.next].previous = i;
      consider(symbols[i].previous);
      consider(i);
    }
  }

  const TokenIds& vocabulary_;
  bool fuses_unknown_;
  bool prefers_whole_words_;
  std::optional<int32_t> unknown_;
  std::unordered_map<uint64_t, Merge> merges_;
};

}  // namespace

std::unique_ptr<Model> MakeBpe(const Json& settings, const TokenIds& vocabulary) {
  return std::make_unique<Bpe>(settings, vocabulary);
}

}  // namespace lamina::tokenizing
