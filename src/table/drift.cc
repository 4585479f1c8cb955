#include "table/drift.h"

#include <cmath>

#include "base/log.h"
#include "base/text.h"
#include "table/encoder.h"
#include "table/findings.h"

namespace lamina {
namespace {

// By Chebyshev's inequality, under 3% of the training rows lie this many deviations from their
// mean, however skewed they are. And none of n rows lies more than the square root of n from it.
constexpr double kFarZ = 6;

bool IsFarFromTraining(const FoundColumnProto& column, double value, double z) {
  if (column.binary() || column.kind() == BOOLEAN) return value < 0 || value > 1;
  const auto& edges = column.edge();
  return z > kFarZ && (edges.empty() || value < edges[0] || value > edges[edges.size() - 1]);
}

// The training rows of a column with many categories had some that were too rare for a feature.
bool HasTooManyUnknown(const FoundColumnProto& column, int64_t unknown, int64_t filled) {
  constexpr int64_t kFewRows = 10;
  if (column.category_size() <= kFewCategories) return 20 * unknown > filled;
  if (unknown < kFewRows) return false;
  return column.category_size() < TableProto().most_categories() ? 2 * unknown > filled
                                                                 : 20 * unknown > 19 * filled;
}

}  // namespace

DriftCheck::DriftCheck(const TableFindingsProto& found)
    : found_(&found),
      largest_z_(found.has_rows() ? std::sqrt(static_cast<double>(found.rows())) : HUGE_VAL),
      counts_(found.column_size()) {}

void DriftCheck::Add(std::span<const Column> columns) {
  const TableEncoder encoder(*found_, columns);
  auto column = columns.begin();
  for (int c = 0; c < found_->column_size(); ++c) {
    const FoundColumnProto& own = found_->column(c);
    column = std::ranges::find(column, columns.end(), own.name(), &Column::name);
    Counts& counts = counts_[c];
    const bool categories = own.kind() == CATEGORY;
    const double mean = own.mean();
    const double per_std = 1 / own.std();
    for (const double value : column->values.All()) {
      if (std::isnan(value)) {
        ++counts.missing;
      } else if (categories) {
        const auto spelling = static_cast<size_t>(value);
        if (!encoder.Knows(c, spelling) && counts.unknown++ == 0)
          counts.first_unknown = column->spellings[spelling];
      } else if (own.kind() == TEXT) {
        continue;
      } else if (const double z = std::abs(value - mean) * per_std;
                 IsFarFromTraining(own, value, z)) {
        ++counts.far;
        counts.outside += z > largest_z_ ? 1 : 0;
        if (z > counts.farthest_z)
          std::tie(counts.farthest, counts.farthest_z) = std::tie(value, z);
      }
    }
  }
  if (!columns.empty()) rows_ += std::ssize(columns[0].values);
}

std::string DriftCheck::DriftOf(const FoundColumnProto& column, const Counts& counts) const {
  constexpr int64_t kEnoughToBeEmpty = 200;
  const int64_t filled = rows_ - counts.missing;
  const auto in_rows = [&](int64_t count) {
    return fmt::format("in {} of {}", FormatCount(count), Plural(rows_, "row"));
  };
  if (column.has_gaps() && filled == 0 && rows_ >= kEnoughToBeEmpty)
    return "is empty " + in_rows(rows_);
  if (!column.has_gaps() && counts.missing > 0 && counts.missing >= filled)
    return fmt::format("is empty {}, and in training it never was", in_rows(counts.missing));
  if (HasTooManyUnknown(column, counts.unknown, filled) && column.category_size() > 0) {
    return fmt::format(
        "has an unknown category {}, such as {}; in training it had {}{}", in_rows(counts.unknown),
        Shown(counts.first_unknown), Shown(column.category(0)),
        column.category_size() > 1 ? fmt::format(" and {} more", column.category_size() - 1) : "");
  }
  // The more rows there are of a column with a long tail, the farther out its greatest value lies.
  constexpr double kUsualRows = 200;
  const bool many = 10 * counts.far > filled;
  const bool extreme =
      counts.farthest_z > largest_z_ * std::max(static_cast<double>(filled) / kUsualRows, 1.0);
  if (!many && !extreme) return "";
  const std::string text =
      "is far outside its training range " + in_rows(many ? counts.far : counts.outside);
  return column.kind() == DATE
             ? text
             : fmt::format(
                   "{}, such as {:.7g}; in training its mean was {:.4g} and its deviation {:.4g}",
                   text, counts.farthest, column.mean(), column.std());
}

void DriftCheck::Report(const std::string& path) const {
  constexpr int kMostListed = 10;
  int drifted = 0;
  for (int c = 0; c < found_->column_size(); ++c) {
    const FoundColumnProto& column = found_->column(c);
    const std::string drift = DriftOf(column, counts_[c]);
    if (drift.empty() || ++drifted > kMostListed) continue;
    Warn("{}: column {} {}. The predictions for those rows may be poor", path, Shown(column.name()),
         drift);
  }
  if (drifted > kMostListed)
    Warn("{}: and {} unlike those of training", path, Plural(drifted - kMostListed, "more column"));
}

}  // namespace lamina
