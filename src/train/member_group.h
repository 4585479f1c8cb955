// The member axis: several nets that train side by side on one device. Each member is a whole job,
// with its own seed, rows, optimizer, schedule, metrics and early stopping.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "train/training_loop.h"

namespace lamina {

class Member {
 public:
  Member(const Job& job, const PlanRequest& request) : planned_(job, request) {}

  const PlannedJob& planned() const { return planned_; }
  PlannedJob& planned() { return planned_; }
  TrainingLoop& loop() { return loop_.value(); }
  // Where it began, if the member has diverged. Its loop is then of no more use.
  const std::optional<std::string>& divergence() const { return divergence_; }

  int64_t last_step = INT64_MAX;  // MemberGroup::Train takes it no further.

 private:
  friend class MemberGroup;

  PlannedJob planned_;
  std::optional<TrainingLoop> loop_;
  std::optional<std::string> divergence_;
};

class MemberGroup {
 public:
  // The number of members that keep the device busy.
  static int Capacity(Device& device);

  // The request's `members` is how many there will be. It decides each one's share of a GPU, and so
  // the order of its sums.
  explicit MemberGroup(PlanRequest request) : request_(std::move(request)) {}

  // These two throw Error if the job is wrong. Plan allocates nothing.
  std::unique_ptr<Member> Plan(Job job) const;
  Member& Add(std::unique_ptr<Member> member, TrainingListeners listeners);
  // Whether that member would run beside the others, and not after them, and has memory for it.
  bool HasRoomFor(const Member& member) const;
  const PlanRequest& request() const { return request_; }
  const std::vector<std::unique_ptr<Member>>& members() const { return members_; }

  struct Callbacks {
    std::function<bool()> after_steps;  // Comes a few times a second. Training stops at false.
    // Comes once for each member that has diverged, finished or reached its last step.
    std::function<void(Member&)> on_done{};
  };
  // All members that can go on take the same number of steps at a time.
  void Train(const Callbacks& callbacks);

  // Calls `work` unless the member has diverged. If it does so now, that is noted, and not thrown.
  void With(Member& member, const std::function<void(TrainingLoop&)>& work);

 private:
  void Advance(const std::vector<Member*>& active);

  PlanRequest request_;
  std::vector<std::unique_ptr<Member>> members_;
};

}  // namespace lamina
