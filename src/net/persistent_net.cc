#include "net/persistent_net.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "base/align.h"
#include "data/stream.h"
#include "net/neural_net.h"
#include "persistent/launcher.h"
#include "runtime/module.h"

namespace lamina {
namespace {

using persistent::Launcher;
using persistent::Member;

// Returns where they start.
template <class T>
int64_t AppendBytes(std::vector<std::byte>& bytes, const std::vector<T>& items) {
  const int64_t start = std::ssize(bytes);
  const std::span<const std::byte> own = std::as_bytes(std::span(items));
  bytes.insert(bytes.end(), own.begin(), own.end());
  bytes.resize(RoundUp(std::ssize(bytes), 16));
  return start;
}

// Frees the old memory first.
void Reserve(Blob& blob, int64_t bytes, Device& device) {
  if (blob.bytes() >= bytes) return;
  blob = Blob();
  blob = Blob({bytes}, DType::kUInt8, device);
}

// A launch takes some tens of milliseconds on a large card. A desktop's watchdog allows seconds.
int64_t StepsInALaunch(double cycles_of_step) {
  constexpr double kCycles = 6e7;
  constexpr int64_t kMostSteps = 4096;
  return std::clamp<int64_t>(static_cast<int64_t>(kCycles / cycles_of_step), 1, kMostSteps);
}

}  // namespace

// The nets on a device take turns with it, since nothing in it lasts from one launch to the next.
struct PersistentNet::Scratch {
  static std::shared_ptr<Scratch> Of(Device& device) {
    static std::mutex all_mutex;
    static std::map<Device*, std::weak_ptr<Scratch>> all;
    const std::lock_guard lock(all_mutex);
    std::shared_ptr<Scratch> own = all[&device].lock();
    if (!own) all[&device] = own = std::make_shared<Scratch>();
    return own;
  }

  std::mutex mutex;
  Blob global;
  Blob arguments;  // The members, their rates and their barriers.
};

PersistentNet::PersistentNet(const Plan& plan, int64_t batch, const ParamStore& params,
                             const std::vector<BoundInput>& inputs)
    : program_(&plan.persistent.value().program),
      steps_in_launch_(StepsInALaunch(program_->cycles)) {
  Device& device = *plan.options.setting.device;
  const std::vector<Dataset> arrays = BindInputs(inputs, batch, device);
  std::vector<persistent::Instruction> instructions = program_->instructions;
  for (persistent::Instruction& instruction : instructions) {
    if (instruction.kind != persistent::Instruction::Kind::kGather) continue;
    const Dataset& data = arrays[instruction.gather.array / 2];
    instruction.gather.data =
        (instruction.gather.array % 2 == 0 ? data.features : data.labels).raw();
  }
  std::vector<persistent::ParamCopy> copies = program_->params;
  for (const auto& [index, param] : plan.persistent.value().params) {
    copies[index].values = params.Value(*param).data<float>();
    if (plan.options.update)
      copies[index].chunk = WholeChunk(*param, plan.options.update->weight_decay);
  }
  for (const auto& [index, numbers] : program_->constants) {
    copies[index].values =
        constants_.emplace_back(Blob::From({std::ssize(numbers)}, numbers).To(device))
            .data<float>();
  }
  std::vector<std::byte> bytes;
  AppendBytes(bytes, instructions);
  AppendBytes(bytes, program_->formula_steps);
  code_bytes_ = std::ssize(bytes);
  tasks_at_ = AppendBytes(bytes, program_->tasks);
  first_tasks_at_ = AppendBytes(bytes, program_->first_tasks);
  params_at_ = AppendBytes(bytes, copies);
  code_ = Blob({std::ssize(bytes)}, DType::kUInt8, device);
  device.Copy(code_.raw(), bytes.data(), code_.bytes());
  scratch_ = Scratch::Of(device);
}

// Returns what the kernel reads for each input. Streams make a launch shorter.
std::vector<Dataset> PersistentNet::BindInputs(const std::vector<BoundInput>& inputs, int64_t batch,
                                               Device& device) {
  constexpr int64_t kStagedBytes = 2 << 20;
  for (const BoundInput& input : inputs) {
    if (!input.stream) continue;
    steps_in_launch_ = std::clamp<int64_t>(
        kStagedBytes / BytesOf(WithRows(input.stream->spec(), batch)), 1, steps_in_launch_);
  }
  std::vector<Dataset> arrays;
  for (const BoundInput& input : inputs) {
    arrays.push_back(input.data);
    if (!input.stream) continue;
    const Dataset rows = AllocateRows(input.stream->spec(), steps_in_launch_ * batch);
    arrays.back() = {rows.features.To(device),
                     rows.labels.empty() ? Blob() : rows.labels.To(device)};
    streamed_.push_back({input.stream, rows, arrays.back()});
  }
  return arrays;
}

void PersistentNet::Stage(const Member& member) const {
  const int64_t batch = member.batches.batch_size;
  const int64_t rows = (member.end - member.begin) * batch;
  for (const auto& [stream, on_host, on_device] : streamed_) {
    for (int64_t first = 0; first < rows; first += batch)
      stream->Read(member.begin + first / batch, member.order, RowsOf(on_host, first, batch));
    on_device.features.Rows(0, rows).CopyFrom(on_host.features.Rows(0, rows));
    if (!on_host.labels.empty())
      on_device.labels.Rows(0, rows).CopyFrom(on_host.labels.Rows(0, rows));
  }
}

Member PersistentNet::Describe(const Steps& steps) const {
  const NeuralNet& net = *steps.net;
  const uint8_t* code = code_.data<uint8_t>();
  Member member{static_cast<const persistent::Instruction*>(code_.raw()),
                static_cast<int>(program_->instructions.size()),
                static_cast<int>(code_bytes_),
                reinterpret_cast<const persistent::Task*>(code + tasks_at_),
                reinterpret_cast<const int*>(code + first_tasks_at_),
                reinterpret_cast<const persistent::ParamCopy*>(code + params_at_),
                static_cast<int>(program_->params.size()),
                static_cast<int>(program_->shared_floats),
                static_cast<int>(program_->global_floats),
                program_->lookahead,
                program_->order,
                net.batches(),
                static_cast<Metric*>(net.metrics().raw()),
                steps.begin,
                steps.end};
  if (!net.plan().options.learns) return member;
  const UpdateTask& task = *net.plan().options.update.value().task;
  member.rule = task.rule;
  member.first_state = task.state<float>(0);
  member.second_state = task.state<float>(1);
  member.first_bad_step = task.first_bad_step.data<int64_t>();
  member.first_update = steps.first_update;
  return member;
}

// The host works out a launch's rates, and reads its streamed batches, while the launch before it
// runs.
void PersistentNet::RunAtOnce(std::span<const Steps* const> all) {
  Device& device = all[0]->net->device();
  const PersistentNet& first = *all[0]->net->persistent();
  Launcher::Work work{first.program_->team, nullptr, 0, 0, nullptr};
  int64_t global_bytes = 0;
  int64_t longest = INT64_MAX;
  int64_t most_steps = 0;
  for (const Steps* steps : all) {
    const persistent::Program& program = *steps->net->persistent()->program_;
    work.shared_bytes = std::max(work.shared_bytes, static_cast<int>(program.shared_bytes()));
    global_bytes += program.global_bytes();
    longest = std::min(longest, steps->net->persistent()->steps_in_launch_);
    most_steps = std::max(most_steps, steps->end - steps->begin);
  }
  if (most_steps == 0) return;
  const int64_t length = CeilDiv(most_steps, CeilDiv(most_steps, longest));
  const int64_t rates_at = std::ssize(all) * int64_t{sizeof(Member)};
  const int64_t barriers_at = Aligned(rates_at + std::ssize(all) * length * 8);
  const int64_t bytes = barriers_at + std::ssize(all) * Launcher::kBarrierStride * 4;

  Scratch& scratch = *first.scratch_;
  const std::lock_guard lock(scratch.mutex);
  Reserve(scratch.global, global_bytes, device);
  Reserve(scratch.arguments, bytes, device);
  const auto on_device = [&](int64_t offset) { return scratch.arguments.data<uint8_t>() + offset; };
  work.members = reinterpret_cast<const Member*>(on_device(0));
  work.barriers = reinterpret_cast<uint32_t*>(on_device(barriers_at));
  const auto launcher = Registry::Global().Create<Launcher>(kBuiltIn, device.kind());
  for (int64_t done = 0; done < most_steps; done += length) {
    std::vector<Member> members;
    std::vector<double> rates;
    auto* global = static_cast<float*>(scratch.global.raw());
    for (const Steps* steps : all) {
      Member member = steps->net->persistent()->Describe(*steps);
      member.global = std::exchange(global, global + member.global_floats);
      member.begin += done;
      member.end = std::min(member.end, member.begin + length);
      if (member.begin >= member.end) continue;
      steps->net->persistent()->Stage(member);
      if (steps->rate) member.rates = reinterpret_cast<double*>(on_device(rates_at)) + rates.size();
      for (int64_t step = member.begin; steps->rate && step < member.end; ++step)
        rates.push_back(steps->rate(step));
      members.push_back(member);
    }
    work.count = static_cast<int>(members.size());
    members.resize(all.size());
    std::vector<std::byte> arguments;
    AppendBytes(arguments, members);
    AppendBytes(arguments, rates);
    arguments.resize(bytes);
    device.Copy(on_device(0), arguments.data(), bytes);
    launcher->Launch(device, work);
  }
}

void PersistentNet::Run(std::span<const Steps* const> all) {
  std::map<persistent::Team, std::vector<const Steps*>> by_team;
  for (const Steps* steps : all) by_team[steps->net->persistent()->program_->team].push_back(steps);
  for (auto& [team, alike] : by_team) {
    // A launch lasts as long as its slowest net, so those of like speed go together.
    std::ranges::stable_sort(alike, std::greater(), [](const Steps* steps) {
      return steps->net->persistent()->program_->cycles;
    });
    Device& device = alike[0]->net->device();
    const size_t at_once = Registry::Global()
                               .Create<Launcher>(kBuiltIn, device.kind())
                               ->LimitsOf(device)
                               .TeamsAtOnce(team);
    for (size_t first = 0; first < alike.size(); first += at_once)
      RunAtOnce(std::span(alike).subspan(first, std::min(at_once, alike.size() - first)));
  }
}

}  // namespace lamina
