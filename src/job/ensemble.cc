#include "job/ensemble.h"

#include "base/fail.h"
#include "base/text.h"
#include "job/validate.h"

namespace lamina {
namespace {

void Override(const Job& job, int entry, Job& member) {
  const MemberProto& own = job.proto().ensemble().member(entry);
  for (int i = 0; i < own.set_size(); ++i) {
    At(job.Where(fmt::format("ensemble.member[{}].set[{}]", entry, i)), [&] {
      member.Set(own.set(i));
      const JobProto& conf = member.proto();
      if (conf.has_ensemble() || conf.has_cluster() || conf.gpu_size() > 0)
        Fail("a member cannot set ensemble, cluster or gpu, which hold for the whole job");
    });
  }
}

}  // namespace

std::string MemberPrefix(int member) { return fmt::format("member{}.", member); }

std::vector<Job> MemberJobs(const Job& job) {
  const JobProto& conf = job.proto();
  if (!conf.has_ensemble()) return {job};
  Validated(job);
  const EnsembleProto& ensemble = conf.ensemble();
  const int entries = ensemble.member_size();
  const int size = ensemble.has_size() ? ensemble.size() : entries;
  if (size == 0) Fail("{}: the ensemble needs a size, or member blocks", job.Where("ensemble"));
  if (size < entries) {
    Fail("{}: size is {}, and there are {}", job.Where("ensemble.size"), size,
         Plural(entries, "member block"));
  }
  std::vector<Job> members(size, job);
  for (int i = 0; i < size; ++i) {
    JobProto& own = members[i].proto();
    own.clear_ensemble();
    own.clear_cluster();
    own.clear_gpu();
    own.set_split_seed(SplitSeed(conf));
    own.set_seed(conf.seed() + i);
    if (!conf.checkpoint_path().empty() && !conf.has_checkpoint_prefix())
      own.set_checkpoint_prefix(MemberPrefix(i));
    if (conf.has_validation_folds() && !conf.has_validation_fold())
      own.set_validation_fold(i % conf.validation_folds());
    if (entries > 0) Override(job, i % entries, members[i]);
  }
  return members;
}

}  // namespace lamina
