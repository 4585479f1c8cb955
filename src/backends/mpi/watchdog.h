// Makes sure that no rank waits for ever. Every wait polls, and gives up when another rank has
// failed or the timeout has passed. A thread listens for failures of other ranks, and ends the
// process itself if the main thread is stuck.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>

#include "backends/mpi/status_exchange.h"

namespace lamina::mpi {

class Watchdog {
 public:
  Watchdog(MPI_Comm comm, int rank, std::vector<std::string> hosts);

  void set_timeout(double seconds) { timeout_ = seconds; }
  // Waits for the request, for up to `timeouts` times the timeout. Throws RunError if it gives up.
  void Await(MPI_Request& request, double timeouts = 1);
  // As in Ranks. With 0 timeouts the work is not timed.
  void Guard(const std::function<void()>& work, double timeouts,
             const std::function<void()>& rescue);
  [[noreturn]] void Leave(const std::string& why, int status);
  void Stop();

 private:
  struct Guarded {
    const std::function<void()>* rescue = nullptr;  // Null outside a Guard.
    double timeouts = 0;
    double seconds = 0;
  };

  void Watch(const std::stop_token& stop);
  void ListenUntil(const std::function<bool()>& done, double seconds);
  [[noreturn]] void Depart();

  int rank_;
  StatusExchange statuses_;
  std::atomic<double> timeout_ = 60;
  std::atomic<double> since_alarm_ = 0;  // In seconds.
  std::mutex mutex_;                     // The thread keeps it once it takes over.
  Guarded guarded_;
  std::jthread thread_;
};

}  // namespace lamina::mpi
