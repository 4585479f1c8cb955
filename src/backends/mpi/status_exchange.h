// When a run fails, each rank sends its state to all the others. From those states they all work
// out the same error message, and the first of the ranks that answered prints it.
#pragma once

#include <mpi.h>

#include <array>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace lamina::mpi {

// Any thread may use it.
class StatusExchange {
 public:
  enum class State : int {
    kFailed,    // By a fault of its own.
    kTimedOut,  // It timed out while it waited for the others.
    kWaiting,   // It learned of the failure while it waited for them.
    kBusy,      // It learned of it, and did not come back from its work.
    kGone,      // It has printed the message.
  };
  struct Decision {
    std::string message;
    int status = 1;
    int speaker = 0;
  };

  StatusExchange(MPI_Comm comm, int rank, std::vector<std::string> hosts);
  StatusExchange(const StatusExchange&) = delete;
  StatusExchange& operator=(const StatusExchange&) = delete;

  // Only a rank's first answer counts, except that kGone always does.
  void Answer(State state, const std::string& message = "", int status = 1);
  // Receives the answers that have arrived, and makes progress on sending this rank's own.
  void Listen();
  void Close();

  bool Begun() const;
  bool Complete() const;
  // The status of a rank that is in that state, if there is one.
  std::optional<int> Heard(State state) const;
  Decision Decide(double timeout) const;

 private:
  struct Packet {
    State state;
    int status;
    std::array<char, 2000> message;  // Short enough that MPI sends it without a handshake.
  };
  struct Entry {
    State state;
    int status;
    std::string message;
  };

  void Expect();
  std::string NameOf(int rank) const;

  MPI_Comm comm_;
  int rank_;
  std::vector<std::string> hosts_;
  mutable std::mutex mutex_;
  std::map<int, Entry> answers_;
  Packet incoming_{}, answer_{}, farewell_{};
  MPI_Request receiving_ = MPI_REQUEST_NULL;
};

}  // namespace lamina::mpi
