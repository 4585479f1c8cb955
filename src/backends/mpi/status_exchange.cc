#include "backends/mpi/status_exchange.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "backends/mpi/call.h"

namespace lamina::mpi {

StatusExchange::StatusExchange(MPI_Comm comm, int rank, std::vector<std::string> hosts)
    : comm_(comm), rank_(rank), hosts_(std::move(hosts)) {
  Expect();
}

void StatusExchange::Expect() {
  Call(MPI_Irecv, &incoming_, static_cast<int>(sizeof(Packet)), MPI_BYTE, MPI_ANY_SOURCE, 0, comm_,
       &receiving_);
}

void StatusExchange::Answer(State state, const std::string& message, int status) {
  const std::lock_guard lock(mutex_);
  if (!answers_.emplace(rank_, Entry{state, status, message}).second && state != State::kGone)
    return;
  Packet& packet = state == State::kGone ? farewell_ : answer_;
  packet = {state, status, {}};
  message.copy(packet.message.data(), packet.message.size() - 1);
  for (int other = 0; other < std::ssize(hosts_); ++other) {
    if (other == rank_) continue;
    try {
      MPI_Request request = MPI_REQUEST_NULL;
      Call(MPI_Isend, &packet, static_cast<int>(sizeof packet), MPI_BYTE, other, 0, comm_,
           &request);
      Call(MPI_Request_free, &request);
    } catch (const RunError&) {
      continue;  // It cannot be reached, and so will not answer either.
    }
  }
}

void StatusExchange::Listen() {
  const std::lock_guard lock(mutex_);
  try {
    for (MPI_Status status{}; receiving_ != MPI_REQUEST_NULL && IsDone(receiving_, &status);
         Expect())
      answers_[status.MPI_SOURCE] = {incoming_.state, incoming_.status, incoming_.message.data()};
  } catch (const RunError&) {
    receiving_ = MPI_REQUEST_NULL;  // The timeouts still end the run.
  }
}

void StatusExchange::Close() {
  const std::lock_guard lock(mutex_);
  if (receiving_ == MPI_REQUEST_NULL) return;
  Call(MPI_Cancel, &receiving_);
  Call(MPI_Request_free, &receiving_);
}

bool StatusExchange::Begun() const {
  const std::lock_guard lock(mutex_);
  return !answers_.empty();
}

bool StatusExchange::Complete() const {
  const std::lock_guard lock(mutex_);
  return answers_.size() == hosts_.size();
}

std::optional<int> StatusExchange::Heard(State state) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [rank, entry] : answers_) {
    if (entry.state == state) return entry.status;
  }
  return std::nullopt;
}

StatusExchange::Decision StatusExchange::Decide(double timeout) const {
  const std::lock_guard lock(mutex_);
  const int speaker = answers_.begin()->first;
  const auto failed = [](const auto& answer) { return answer.second.state == State::kFailed; };
  if (const auto first = std::ranges::find_if(answers_, failed); first != answers_.end()) {
    const bool all = std::ranges::count_if(answers_, failed) == std::ssize(hosts_);
    return {(all ? "" : NameOf(first->first) + ": ") + first->second.message, first->second.status,
            speaker};
  }
  std::vector<std::string> causes;
  for (int rank = 0; rank < std::ssize(hosts_); ++rank) {
    if (!answers_.contains(rank)) {
      causes.push_back(NameOf(rank) + " does not answer");
    } else if (answers_.at(rank).state == State::kBusy) {
      causes.push_back(NameOf(rank) + " has not finished its step");
    }
  }
  constexpr size_t kMostNamed = 4;
  if (causes.size() > kMostNamed) {
    causes[kMostNamed - 1] = fmt::format("and so on for {} more", causes.size() - kMostNamed + 1);
    causes.resize(kMostNamed);
  }
  if (causes.empty())
    causes.emplace_back("all answer, so a link between their devices may be down");
  return {fmt::format("the ranks have waited {} s for each other: {}. If it is only slow, raise "
                      "cluster.timeout_seconds",
                      timeout, fmt::join(causes, ", ")),
          1, speaker};
}

std::string StatusExchange::NameOf(int rank) const {
  return fmt::format("rank {} (on {})", rank, hosts_[rank]);
}

}  // namespace lamina::mpi
