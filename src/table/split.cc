#include "table/split.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "base/huge_pages.h"
#include "base/text.h"
#include "data/hold_out.h"
#include "job/net_spec.h"
#include "lamina/random.h"

namespace lamina {
namespace {

using Rows = std::vector<int64_t>;

// A hash for each spelling, which depends neither on how the text is spelt nor on where it first
// appears.
std::vector<uint64_t> HashesOf(const Column& column) {
  std::vector<uint64_t> hashes;
  hashes.reserve(column.spellings.size());
  for (const std::string& text : column.spellings) hashes.push_back(StableHash(KeyOf(text)));
  return hashes;
}

class Splitter {
 public:
  Splitter(const TableData& data, const TableSplitProto& split)
      : data_(data), split_(split), random_(Random(split.seed()).Fork(StableHash("table split"))) {}

  // Moves that fraction of `rows` out, and returns those rows.
  Rows Take(Rows& rows, double fraction, int fold) const {
    if (fraction == 0) return {};
    const std::vector<bool> taken = split_.has_by_time()    ? Latest(rows, fraction)
                                    : split_.has_by_group() ? ByGroup(rows, fraction, fold)
                                                            : ByClass(rows, fraction, fold);
    return MoveOut(rows, taken);
  }

  // The same for one fold. By time, there is one more period than folds: each fold is trained on
  // the periods before its own, and the later ones are dropped.
  Rows TakeFold(Rows& rows) const {
    const int folds = split_.folds();
    const int fold = split_.fold();
    if (fold >= folds) Fail("the split's fold is {}, and must be below its {} folds", fold, folds);
    if (!split_.has_by_time())
      return MoveOut(rows, split_.has_by_group() ? FoldOfGroups(rows) : FoldOfClasses(rows));
    Take(rows, (folds - 1.0 - fold) / (folds + 1), 0);
    return rows.empty() ? Rows() : Take(rows, 1.0 / (fold + 2), 0);
  }

 private:
  static Rows MoveOut(Rows& rows, const std::vector<bool>& taken) {
    Rows held;
    std::ranges::copy_if(rows, std::back_inserter(held), [&](int64_t row) { return taken[row]; });
    std::erase_if(rows, [&](int64_t row) { return taken[row]; });
    return held;
  }

  // In a random order.
  std::vector<Rows> GroupsOf(const Rows& rows, Random random) const {
    const std::vector<uint64_t> hashes = HashesOf(*data_.split_key);
    std::map<uint64_t, Rows> by_order;
    for (const int64_t row : rows)
      by_order[random.Bits(hashes[static_cast<size_t>(data_.split_key->values[row])])].push_back(
          row);
    std::vector<Rows> groups;
    for (auto& [order, members] : by_order) groups.push_back(std::move(members));
    return groups;
  }

  // Each group goes to the fold that has the fewest rows so far, and the largest go first.
  std::vector<bool> FoldOfGroups(const Rows& rows) const {
    std::vector<Rows> groups = GroupsOf(rows, random_);
    std::ranges::stable_sort(groups, std::greater<>(), &Rows::size);
    std::vector<size_t> sizes(split_.folds());
    std::vector<bool> taken(data_.size());
    for (const Rows& members : groups) {
      const auto smallest = std::ranges::min_element(sizes);
      *smallest += members.size();
      for (const int64_t row : members) taken[row] = smallest - sizes.begin() == split_.fold();
    }
    return taken;
  }

  std::vector<bool> FoldOfClasses(const Rows& rows) const {
    std::vector<int64_t> classes;
    if (!data_.targets.empty() && data_.target()->kind == CATEGORY) {
      const std::vector<uint64_t> hashes = HashesOf(*data_.target());
      for (const int64_t row : rows)
        classes.push_back(
            static_cast<int64_t>(hashes[static_cast<size_t>(data_.target()->values[row])]));
    }
    const std::vector<bool> picked =
        PickFold(std::ssize(rows), classes, split_.folds(), split_.fold(), random_);
    std::vector<bool> taken(data_.size());
    for (size_t i = 0; i < rows.size(); ++i) taken[rows[i]] = picked[i];
    return taken;
  }

  static int64_t CountOf(size_t rows, double fraction) {
    return std::max<int64_t>(std::llround(static_cast<double>(rows) * fraction), 1);
  }

  // Rows of one time stay together.
  std::vector<bool> Latest(const Rows& rows, double fraction) const {
    const ColumnValues& time = data_.split_key->values;
    Rows order = rows;
    const auto cut = order.end() - CountOf(rows.size(), fraction);
    std::ranges::nth_element(order, cut, {}, [&](int64_t row) { return time[row]; });
    std::vector<bool> taken(data_.size());
    for (const int64_t row : rows) taken[row] = time[row] >= time[*cut];
    return taken;
  }

  std::vector<bool> ByGroup(const Rows& rows, double fraction, int fold) const {
    const std::vector<Rows> groups = GroupsOf(rows, random_.Fork(fold));
    std::vector<bool> taken(data_.size());
    int64_t wanted = CountOf(rows.size(), fraction);
    bool any = false;
    for (const Rows& members : groups) {
      const bool last_chance = !any && &members == &groups.back();
      if (std::ssize(members) > 2 * wanted && !last_chance) continue;
      for (const int64_t row : members) taken[row] = any = true;
      wanted -= std::ssize(members);
    }
    return taken;
  }

  // A stratified split. Each class gives up that fraction of its rows, to within one row, but keeps
  // at least one.
  std::vector<bool> ByClass(const Rows& rows, double fraction, int fold) const {
    const bool classes = !data_.targets.empty() && data_.target()->kind == CATEGORY;
    const std::vector<uint64_t> hashes =
        classes ? HashesOf(*data_.target()) : std::vector<uint64_t>{0};
    // In the order of their first rows, so that other names for the classes give the same split.
    std::map<uint64_t, size_t> strata_of;
    std::vector<Rows> strata;
    for (const int64_t row : rows) {
      const size_t index =
          strata_of
              .emplace(hashes[classes ? static_cast<size_t>(data_.target()->values[row]) : 0],
                       strata.size())
              .first->second;
      if (index == strata.size()) strata.emplace_back();
      strata[index].push_back(row);
    }
    std::vector<bool> taken(data_.size());
    size_t seen = 0;
    int64_t given = 0;
    for (Rows& members : strata) {
      const int64_t size = std::ssize(members);
      for (int64_t i = size - 1; i > 0; --i)
        std::swap(members[i], members[random_.Bits(seen + i) % (i + 1)]);
      seen += members.size();
      const int64_t count = std::clamp<int64_t>(CountOf(seen, fraction) - given, 0, size - 1);
      for (int64_t i = 0; i < count; ++i) taken[members[(fold * count + i) % size]] = true;
      given += count;
    }
    return taken;
  }

  const TableData& data_;
  const TableSplitProto& split_;
  Random random_;
};

}  // namespace

std::vector<int64_t> RowsFor(Phase phase, const TableData& data, const TableSplitProto& split) {
  Rows rows;
  ReserveHuge(rows, data.size());
  rows.resize(data.size());
  std::iota(rows.begin(), rows.end(), 0);
  if (split.test() == 0 && split.validation() == 0) return rows;
  const Splitter splitter(data, split);
  Rows held = splitter.Take(rows, split.test(), 0);
  if (phase != Phase::kTest && !rows.empty()) {
    held = split.has_folds() && split.validation() > 0
               ? splitter.TakeFold(rows)
               : splitter.Take(rows, split.validation(), split.fold());
  }
  if (rows.empty() || (phase != Phase::kTrain && held.empty())) {
    Fail("{}: of its {}, the split leaves none for the {} net{}", data.path,
         Plural(data.size(), "row"), rows.empty() ? "train" : NameOf(phase),
         data.split_key ? fmt::format("; {} may have too few values", Shown(data.split_key->name))
                        : "");
  }
  return phase == Phase::kTrain ? rows : held;
}

}  // namespace lamina
