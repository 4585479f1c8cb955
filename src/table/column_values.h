#pragma once

#include <cstdint>
#include <memory>
#include <ranges>
#include <span>
#include <variant>
#include <vector>

namespace lamina {

// A column's numbers, read as doubles. It either owns them, or is a view of a data frame's memory.
class ColumnValues {
 public:
  ColumnValues() = default;
  // `owner` keeps the numbers alive.
  template <class T>
  ColumnValues(std::span<const T> numbers, std::shared_ptr<const void> owner)
      : numbers_(numbers), owner_(std::move(owner)) {}

  size_t size() const {
    return std::visit([](const auto& numbers) { return numbers.size(); }, numbers_);
  }
  double operator[](size_t row) const {
    return std::visit([&](const auto& numbers) { return static_cast<double>(numbers[row]); },
                      numbers_);
  }
  auto All() const {
    return std::views::iota(size_t{0}, size()) |
           std::views::transform([this](size_t row) { return (*this)[row]; });
  }
  std::vector<double> ToVector() const {
    return std::visit(
        [](const auto& numbers) { return std::vector<double>(numbers.begin(), numbers.end()); },
        numbers_);
  }

  // Borrowed numbers are copied first.
  std::vector<double>& Mutable() {
    if (owner_) {
      numbers_ = ToVector();
      owner_ = nullptr;
    }
    return std::get<std::vector<double>>(numbers_);
  }

 private:
  std::variant<std::vector<double>, std::span<const double>, std::span<const float>,
               std::span<const int64_t>, std::span<const int32_t>>
      numbers_;
  std::shared_ptr<const void> owner_;
};

}  // namespace lamina
