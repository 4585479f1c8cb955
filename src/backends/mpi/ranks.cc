// Ranks through MPI, and the CPU's AllReducer. Every collective is a non-blocking one, so that the
// watchdog can interrupt the wait.
#include "runtime/ranks.h"

#include <dlfcn.h>

#include <algorithm>
#include <deque>
#include <map>
#include <numeric>

#include "backends/mpi/call.h"
#include "backends/mpi/watchdog.h"
#include "base/machine.h"
#include "lamina/plugin.h"
#include "runtime/backend_report.h"
#include "runtime/module.h"

namespace lamina::mpi {
namespace {

// Splits a blob into pieces, because MPI's counts are ints.
void ForPieces(const Blob& blob, const std::function<void(const Blob&)>& work) {
  constexpr int64_t kMost = 1 << 26;
  const Blob flat = blob.Reshaped({blob.size()});
  for (int64_t first = 0; first < flat.size(); first += kMost)
    work(flat.Rows(first, std::min(kMost, flat.size() - first)));
}

// Open MPI's own plugins may look for its symbols, which loading this module has kept local.
void ExposeLibrary() {
  Dl_info library{};
  if (dladdr(reinterpret_cast<void*>(MPI_Init_thread), &library) != 0)
    dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
}

// A collective in progress, with the memory that it works on.
struct Pending {
  std::vector<Blob> memory;
  MPI_Request request = MPI_REQUEST_NULL;
};

class MpiRanks : public Ranks {
 public:
  MpiRanks() {
    ExposeLibrary();
    int level = 0;
    Call(MPI_Init_thread, nullptr, nullptr, MPI_THREAD_SERIALIZED, &level);
    if (level < MPI_THREAD_SERIALIZED) FailRun("this MPI was built without support for threads");
    Call(MPI_Comm_set_errhandler, MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    Call(MPI_Comm_rank, MPI_COMM_WORLD, &rank_);
    Call(MPI_Comm_size, MPI_COMM_WORLD, &size_);
    MPI_Comm local = MPI_COMM_NULL;
    Call(MPI_Comm_split_type, MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &local);
    Call(MPI_Comm_rank, local, &local_rank_);
    Call(MPI_Comm_size, local, &local_size_);
    Call(MPI_Comm_free, &local);
    Call(MPI_Comm_dup, MPI_COMM_WORLD, &for_watchdog_);
    watchdog_ = std::make_unique<Watchdog>(for_watchdog_, rank_, Hosts());
  }

  void set_timeout(double seconds) override { watchdog_->set_timeout(seconds); }

  std::vector<std::string> Gather(const std::string& own, Timeout timeout) override {
    const Blob sizes({size_}, DType::kInt32);
    const Blob starts({size_ + 1}, DType::kInt32);
    sizes.data<int>()[rank_] = static_cast<int>(own.size());
    Pending counting{{sizes}};
    Call(MPI_Iallgather, MPI_IN_PLACE, 1, MPI_INT, sizes.raw(), 1, MPI_INT, MPI_COMM_WORLD,
         &counting.request);
    Await(counting, timeout);

    int* start = starts.data<int>();
    std::partial_sum(sizes.data<int>(), sizes.data<int>() + size_, start + 1);
    const Blob bytes({start[size_] + 1}, DType::kUInt8);
    char* text = static_cast<char*>(bytes.raw());
    own.copy(text + start[rank_], own.size());
    Pending gathering{{sizes, starts, bytes}};
    Call(MPI_Iallgatherv, MPI_IN_PLACE, 0, MPI_BYTE, text, sizes.data<int>(), start, MPI_BYTE,
         MPI_COMM_WORLD, &gathering.request);
    Await(gathering);
    std::vector<std::string> all;
    for (int rank = 0; rank < size_; ++rank)
      all.emplace_back(text + start[rank], text + start[rank + 1]);
    return all;
  }

  double Max(double own, Timeout timeout) override {
    const Blob value = Blob::From<double>({1}, {own});
    Pending pending = StartReducing(value, MPI_MAX);
    Await(pending, timeout);
    return *value.data<double>();
  }

  // MPI recommends, but does not guarantee, that all ranks get the same bits from an all-reduce. A
  // run's next decisions depend on these values, so they must agree.
  void AllReduce(const Blob& blob) override {
    Reduce(blob);
    Broadcast(blob);
  }

  void Broadcast(const Blob& blob) override {
    ForPieces(blob, [&](const Blob& piece) {
      Pending pending{{piece}};
      Call(MPI_Ibcast, piece.raw(), static_cast<int>(piece.bytes()), MPI_BYTE, 0, MPI_COMM_WORLD,
           &pending.request);
      Await(pending);
    });
  }

  void Guard(const std::function<void()>& work, std::optional<Timeout> timeout,
             const std::function<void()>& rescue) override {
    watchdog_->Guard(work, timeout ? TimeoutFactor(*timeout) : 0, rescue);
  }
  void Leave(const std::string& why, int status) override { watchdog_->Leave(why, status); }

  void Finish() override {
    WaitForAll();
    all_reducer_.reset();
    watchdog_->Stop();
    Call(MPI_Comm_free, &for_watchdog_);
    Call(MPI_Finalize);
  }

  // In place, or from `own` if that is given.
  static Pending StartReducing(const Blob& blob, MPI_Op op, const Blob& own = {}) {
    Pending pending{{blob, own}};
    Call(MPI_Iallreduce, own.empty() ? MPI_IN_PLACE : own.raw(), blob.raw(),
         static_cast<int>(blob.size()), blob.dtype() == DType::kFloat64 ? MPI_DOUBLE : MPI_FLOAT,
         op, MPI_COMM_WORLD, &pending.request);
    return pending;
  }

  void Reduce(const Blob& blob) {
    ForPieces(blob, [&](const Blob& piece) {
      Pending pending = StartReducing(piece, MPI_SUM);
      Await(pending);
    });
  }

  static double TimeoutFactor(Timeout timeout) { return timeout == Timeout::kLong ? 30 : 1; }

  void Await(Pending& pending, Timeout timeout = Timeout::kUsual) {
    try {
      watchdog_->Await(pending.request, TimeoutFactor(timeout));
    } catch (const RunError&) {
      abandoned_.push_back(pending);  // A collective cannot be cancelled, and may still write.
      throw;
    }
  }

 private:
  std::vector<std::string> Hosts() const {
    using Name = std::array<char, 64>;
    std::vector<Name> names(size_);
    HostName().copy(names[rank_].data(), sizeof(Name) - 1);
    Call(MPI_Allgather, MPI_IN_PLACE, 0, MPI_BYTE, names.data(), static_cast<int>(sizeof(Name)),
         MPI_BYTE, MPI_COMM_WORLD);
    std::vector<std::string> hosts;
    for (const Name& name : names) hosts.emplace_back(name.data());
    return hosts;
  }

  MPI_Comm for_watchdog_ = MPI_COMM_NULL;
  std::unique_ptr<Watchdog> watchdog_;
  std::vector<Pending> abandoned_;
};

class MpiAllReducer : public AllReducer {
 public:
  void Connect(Ranks& ranks, Device&) override { ranks_ = &dynamic_cast<MpiRanks&>(ranks); }

  void Start(const Blob& blob) override {
    ForPieces(blob, [&](const Blob& piece) {
      pending_.push_back(MpiRanks::StartReducing(piece, MPI_SUM, CopyToSend(piece)));
    });
  }
  // MPI makes progress only while it is being called.
  void Nudge() override {
    while (!pending_.empty() && IsDone(pending_.front().request)) pending_.pop_front();
  }
  void Wait() override {
    for (; !pending_.empty(); pending_.pop_front()) ranks_->Await(pending_.front());
  }
  void AllReduce(const Blob& blob) override { ranks_->Reduce(blob); }

 private:
  // For an all-reduce in place, Open MPI sends whole buckets up a tree and down again. From a
  // separate send buffer, and with four ranks or more, each rank reduces a part. Forcing that
  // algorithm gives wrong sums in Open MPI 4.1.1.
  Blob CopyToSend(const Blob& piece) {
    if (ranks_->size() < 4) return {};
    Blob& copy = copies_[piece.raw()];
    if (copy.size() != piece.size() || copy.empty()) copy = Blob(piece.spec());
    copy.CopyFrom(piece);
    return copy;
  }

  MpiRanks* ranks_ = nullptr;
  std::map<const void*, Blob> copies_;
  std::deque<Pending> pending_;
};

class MpiReport : public BackendReport {
 public:
  std::string Describe() const override {
    std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
    int length = 0;
    Call(MPI_Get_library_version, text.data(), &length);
    const std::string version = text.data();
    return version.substr(0, version.find_first_of(",\n"));
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<MpiRanks>(kBuiltIn);
  registry.Add<MpiAllReducer>(kBuiltIn);
  registry.Add<MpiReport>("mpi");
}

}  // namespace lamina::mpi
