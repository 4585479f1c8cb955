#include "train/member_group.h"

#include <algorithm>
#include <utility>

#include "base/log_redirect.h"
#include "model/inheritance.h"
#include "runtime/gpu_device.h"
#include "train/divergence.h"

namespace lamina {
namespace {

bool RunsSideBySide(const PlannedJob& planned) {
  const Plan& plan = planned.train_net().plan();
  return planned.device().kind() == DeviceKind::kCpu ? plan.is_mlp && !planned.streams()
                                                     : plan.persistent.has_value();
}

bool CanGoOn(Member& member) {
  return !member.divergence() && !member.loop().finished() &&
         member.loop().step() < member.last_step;
}

}  // namespace

// A thread has several, so that none waits long for the slowest. A multiprocessor can run two.
int MemberGroup::Capacity(Device& device) {
  return device.kind() == DeviceKind::kCpu ? 4 * Threads() : 2 * SpecOf(device).multiprocessors;
}

std::unique_ptr<Member> MemberGroup::Plan(Job job) const {
  InheritFromWeights(job);
  return std::make_unique<Member>(job, request_);
}

Member& MemberGroup::Add(std::unique_ptr<Member> member, TrainingListeners listeners) {
  member->planned_.ReadData();
  member->planned_.Allocate();
  member->loop_.emplace(member->planned_, std::move(listeners), nullptr);
  return *members_.emplace_back(std::move(member));
}

// A member's data counts in full, although it is often shared. The host's copies of the state, and
// the persistent kernel's workspaces, are taken only later.
bool MemberGroup::HasRoomFor(const Member& member) const {
  if (members_.empty()) return true;
  const PlannedJob& planned = member.planned();
  if (!RunsSideBySide(planned) || !RunsSideBySide(members_[0]->planned())) return false;
  const MemoryNeeds& own = planned.memory();
  int64_t workspaces = 0;
  int64_t host_copies = own.host_copies;
  for (const auto& other : members_) {
    workspaces += other->planned().memory().workspace;
    host_copies += other->planned().memory().host_copies;
  }
  const bool on_gpu = planned.device().kind() == DeviceKind::kGpu;
  if (on_gpu && own.total() + workspaces + kForLibraries > planned.device().AvailableBytes())
    return false;
  return 2 * ((on_gpu ? own.data : own.total()) + host_copies) <= Cpu().AvailableBytes();
}

void MemberGroup::With(Member& member, const std::function<void(TrainingLoop&)>& work) {
  if (member.divergence()) return;
  const WarningsOnly quiet;
  try {
    work(member.loop());
  } catch (const Diverged& error) {
    member.divergence_ = error.where();
  }
}

void MemberGroup::Advance(const std::vector<Member*>& active) {
  int64_t count = INT64_MAX;
  for (Member* member : active)
    count =
        std::min({count, member->last_step - member->loop().step(), member->loop().StepsToPause()});
  std::vector<Steps> steps;
  for (Member* member : active) steps.push_back(member->loop().NextSteps(count));
  const Stopwatch watch;
  RunSteps(steps);
  active[0]->planned().device().Synchronize();
  const double seconds = watch.seconds();

  for (Member* member : active) {
    With(*member, [&](TrainingLoop& loop) {
      loop.CountSteps(count, seconds, loop.planned().updater().FirstBadStep());
    });
  }
  // A member's nets share their activations' memory, so the phases take turns.
  for (const Phase phase : {Phase::kVal, Phase::kTest}) {
    steps.clear();
    for (Member* member : active) {
      if (member->divergence()) continue;
      if (std::optional<Steps> own = member->loop().BeginIfDue(phase)) steps.push_back(*own);
    }
    RunSteps(steps);
  }
  for (Member* member : active) With(*member, &TrainingLoop::Pause);
}

void MemberGroup::Train(const Callbacks& callbacks) {
  std::vector<Member*> active;
  for (const auto& member : members_) {
    With(*member, [](TrainingLoop& loop) { loop.Step(0); });
    active.push_back(member.get());
  }
  for (bool goes_on = true;; goes_on = callbacks.after_steps()) {
    for (Member* member : std::exchange(active, {})) {
      if (CanGoOn(*member)) {
        active.push_back(member);
      } else if (callbacks.on_done) {
        callbacks.on_done(*member);
      }
    }
    if (active.empty() || !goes_on) return;
    Advance(active);
  }
}

}  // namespace lamina
