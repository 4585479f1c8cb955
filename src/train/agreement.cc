#include "train/agreement.h"

#include <fmt/ranges.h>
#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/digest.h"
#include "base/fail.h"
#include "base/log.h"
#include "job/schema.h"
#include "lamina/version.h"

namespace lamina {
namespace {

using Json = nlohmann::json;

// In CBOR, since a name need not be UTF-8 for that.
std::string Pack(const Json& json) {
  std::string bytes;
  Json::to_cbor(json, bytes);
  return bytes;
}

// `compare` gets what rank 0 gave and what another did, and says how they differ, if they do.
void RequireSame(
    Ranks& ranks, std::string_view what, const std::string& own,
    const std::function<std::string(const std::string&, const std::string&)>& compare) {
  const std::vector<std::string> all = ranks.Gather(own, Ranks::Timeout::kLong);
  for (size_t rank = 1; rank < all.size(); ++rank) {
    const std::string difference = all[rank] == all[0] ? "" : compare(all[0], all[rank]);
    if (!difference.empty())
      Fail("the {} of rank {} differs from rank 0's: {}", what, rank, difference);
  }
}

void ClearPaths(pb::Message& message) {
  const pb::Reflection& reflection = *message.GetReflection();
  for (const pb::FieldDescriptor* field : SetFields(message)) {
    if (field->options().GetExtension(is_path)) reflection.ClearField(&message, field);
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) ClearPaths(*reflection.MutableMessage(&message, field));
    for (int i = 0; field->is_repeated() && i < reflection.FieldSize(message, field); ++i)
      ClearPaths(*reflection.MutableRepeatedMessage(&message, field, i));
  }
}

std::string FirstDifference(const std::string& first_bytes, const std::string& other_bytes) {
  JobProto first;
  JobProto other;
  if (!first.ParsePartialFromString(first_bytes) || !other.ParsePartialFromString(other_bytes))
    return "it cannot be read";
  std::string changes;
  {
    pb::util::MessageDifferencer differ;
    differ.ReportDifferencesToString(&changes);
    differ.Compare(first, other);
  }
  return changes.substr(0, changes.find_last_not_of('\n') + 1);
}

void BroadcastBlobs(Ranks& ranks, NamedBlobs& blobs) {
  Json specs = Json::array();
  for (const auto& [name, blob] : blobs) specs.push_back({name, blob.shape().dims(), blob.dtype()});
  specs = Json::from_cbor(ranks.FromLeader(Pack(specs)));
  if (!ranks.leads()) {
    blobs.clear();
    for (const Json& spec : specs)
      blobs[spec[0]] = Blob(Shape(spec[1].get<std::vector<int64_t>>()), spec[2].get<DType>());
  }
  for (const auto& [name, blob] : blobs) ranks.Broadcast(blob);
}

}  // namespace

void RequireSameJob(const PlannedJob& planned) {
  Ranks& ranks = planned.ranks();
  if (!ranks.several()) return;
  const auto quote = [](const std::string& first, const std::string& other) {
    return fmt::format("it has {}, and rank 0 {}", other, first);
  };
  RequireSame(ranks, "program", "Lamina " LAMINA_VERSION, quote);
  JobProto job = planned.ModelJob().proto();
  job.clear_name();
  ClearPaths(job);
  RequireSame(ranks, "job", job.SerializePartialAsString(), FirstDifference);
  RequireSame(ranks, "device",
              fmt::format("a {} in {}", planned.device().kind() == DeviceKind::kCpu ? "CPU" : "GPU",
                          NameOf(planned.train_net().plan().options.setting.dtype)),
              quote);
  // A rank that streams replays its steps in other graphs, and NCCL needs all to have the same.
  if (planned.device().kind() == DeviceKind::kGpu) {
    RequireSame(ranks, "free memory",
                planned.streams() ? "to stream the data (set store_conf.stream)" : "room for it",
                quote);
  }
}

void RequireSameData(const PlannedJob& planned) {
  if (!planned.ranks().several()) return;
  RequireSame(planned.ranks(), "data", Pack(planned.fingerprints()),
              [](const std::string& first, const std::string& other) {
                return fmt::format(
                    "{}",
                    fmt::join(Differences(Json::from_cbor(first), Json::from_cbor(other)), "; "));
              });
}

void BroadcastCheckpoint(Ranks& ranks, Checkpoint& checkpoint, Worker& worker) {
  if (!ranks.several()) return;
  BestSoFar& best = checkpoint.best;
  const Json counts = Json::from_cbor(ranks.FromLeader(
      Pack({checkpoint.snapshot.step, worker.first_step(), checkpoint.reported_step,
            best.step.value_or(-1), best.score, best.validations_since})));
  BroadcastBlobs(ranks, checkpoint.snapshot.tensors);
  BroadcastBlobs(ranks, best.params);
  if (ranks.leads()) return;
  checkpoint.snapshot.step = counts[0];
  worker.set_first_step(counts[1]);
  checkpoint.reported_step = counts[2];
  if (counts[3] >= 0) best.step = counts[3].get<int64_t>();
  best.score = counts[4];
  best.validations_since = counts[5];
  worker.Restore(checkpoint.snapshot.tensors);
}

void MendDrift(Ranks& ranks, Snapshot& snapshot, const Worker& worker) {
  if (!ranks.several()) return;
  Digest digest;
  for (const auto& [name, blob] : snapshot.tensors) digest.Add(RawBytes(blob));
  const std::vector<std::string> all = ranks.Gather(digest.Hex(), Ranks::Timeout::kUsual);
  const auto odd = std::ranges::find_if(all, [&](const std::string& one) { return one != all[0]; });
  if (odd == all.end()) return;
  Warn(
      "the weights of rank {} differ from rank 0's, and are replaced by them; are the machines of "
      "one kind?",
      odd - all.begin());
  BroadcastBlobs(ranks, snapshot.tensors);
  worker.Restore(snapshot.tensors);
}

}  // namespace lamina
