#include "report/progress.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "base/text.h"
#include "job/net_spec.h"

namespace lamina {
namespace {

std::string FormatScore(const std::string& name, double value) {
  const bool plain = value == 0 || (std::abs(value) >= 1e-3 && std::abs(value) < 1e6);
  return plain ? fmt::format("{} {:.4f}", name, value) : fmt::format("{} {:.3e}", name, value);
}

}  // namespace

std::string FormatScores(const Scores& scores) {
  constexpr size_t kMostShown = 7;  // Beyond that, only those of the whole net.
  std::string text =
      scores.values.contains("loss") ? FormatScore("loss", scores.values.at("loss")) : "";
  for (const auto& [name, value] : scores.values) {
    if (name != "loss" &&
        (scores.values.size() <= kMostShown || name.find('.') == std::string::npos))
      text += (text.empty() ? "" : "  ") + FormatScore(name, value);
  }
  return text;
}

Progress::Progress(Batches batches, int64_t total_steps)
    : batches_(batches), total_steps_(total_steps) {}

Progress::~Progress() { ShowStatus(""); }

void Progress::Advance(int64_t begin, int64_t end, double seconds) {
  constexpr double kMemorySeconds = 3;
  const double kept = std::exp(-seconds / kMemorySeconds);
  rows_ = kept * rows_ + static_cast<double>(batches_.RowsBefore(end) - batches_.RowsBefore(begin));
  steps_ = kept * steps_ + static_cast<double>(end - begin);
  seconds_ = kept * seconds_ + seconds;
}

std::string Progress::Speed() const {
  return FormatCount(std::llround(seconds_ > 0 ? rows_ / seconds_ : 0)) + " rows/s";
}

void Progress::Report(Phase phase, int64_t step, const Scores& scores) {
  const std::string total = std::to_string(total_steps_);
  Note("step {:>{}}/{}  epoch {:>5.2f}  {:5}  {}{}", step, total.size(), total,
       static_cast<double>(step) / static_cast<double>(batches_.per_epoch()), NameOf(phase),
       FormatScores(scores), phase == Phase::kTrain && seconds_ > 0 ? "  " + Speed() : "");
  ShowStatus(bar_);
}

bool Progress::WantsBar() const {
  return (bar_.empty() || since_bar_.seconds() > 0.1) && TerminalWidth() > 0;
}

void Progress::DrawBar(int64_t step, const Scores& so_far) {
  constexpr int kLongestBar = 40;
  const double done = static_cast<double>(step) / static_cast<double>(total_steps_);
  const auto loss = so_far.values.find("loss");
  const std::string text =
      fmt::format("{:3.0f}%  {}  {}  {} left", std::floor(100 * done),
                  loss == so_far.values.end() ? "" : FormatScore("loss", loss->second), Speed(),
                  FormatSeconds(static_cast<double>(total_steps_ - step) * seconds_ / steps_));
  // A line that wraps cannot be drawn over.
  const int columns = TerminalWidth() - 1;
  const int length = std::clamp(columns - 58, 0, kLongestBar);
  const auto filled = static_cast<int>(done * length);
  bar_ = length == 0 ? text
                     : fmt::format("[{:#<{}}{:-<{}}] {}", "", filled, "", length - filled, text);
  bar_.resize(std::min<size_t>(bar_.size(), std::max(columns, 1)));
  since_bar_ = {};
  ShowStatus(bar_);
}

}  // namespace lamina
