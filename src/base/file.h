// Reading files, and writing them so that a crash never leaves half of one.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace lamina {

// The text for the current errno.
std::string SystemMessage();

class FileDescriptor {
 public:
  explicit FileDescriptor(int fd = -1) : fd_(fd) {}
  FileDescriptor(FileDescriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~FileDescriptor();

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }

 private:
  int fd_;
};

// A regular file, open for reading. Its errors leave the path for the caller to add.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);

  int64_t size() const { return size_; }
  int fd() const { return fd_.get(); }
  void ReadAt(int64_t offset, void* into, int64_t bytes) const;
  // Up to `bytes` from `offset` on.
  std::string Text(int64_t offset, int64_t bytes) const;

 private:
  FileDescriptor fd_;
  int64_t size_ = 0;
};

// All of a file or a pipe. Throws Error if there is more than `most_bytes`.
std::string ReadAll(int fd, int64_t most_bytes);
std::string ReadText(const std::filesystem::path& path, int64_t most_bytes);

// Throws RunError, naming `path`, unless all of `bytes` is written.
void WriteAll(int fd, std::string_view bytes, const std::filesystem::path& path);

// Whether `path` leads to the file or folder that is open as `fd`.
bool IsStillAt(int fd, const std::filesystem::path& path);

// Opens a file to be written from its start, with no temporary name. A name for one of the
// process's own descriptors, such as /dev/stdout, goes on where that descriptor stands, and keeps
// what is there.
FileDescriptor OpenInPlace(const std::filesystem::path& path);

// Writes under a temporary name that no other writer has; Commit syncs the file and renames it.
// Without Commit, what was at `path` stays. A file that is replaced keeps its owner and
// permissions. One that cannot be replaced, such as a bind mount, is overwritten by Commit. A
// device, a pipe or an open descriptor is written in place.
class AtomicFile {
 public:
  // Throws Error if the file cannot be made.
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void Write(std::string_view bytes) { WriteAll(fd_.get(), bytes, path_); }
  void Commit();

  // A number follows it if another writer has that name.
  static constexpr std::string_view kTemporarySuffix = ".lamina-tmp";

 private:
  // Returns false, with errno set, if no file can be made beside `name`.
  bool OpenTemporary(const std::filesystem::path& name);
  void CopyIntoPlace() const;

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  FileDescriptor fd_;
  int slot_ = -1;  // In the list that RemoveTemporaryFiles reads.
};

// For a signal handler that ends the process: removes what any AtomicFile has not yet committed.
void RemoveTemporaryFiles();

void WriteFile(const std::filesystem::path& path, std::string_view bytes);

// The file's size and modification time, as text: a cheap way to tell that it has changed.
std::string SizeAndTime(const std::filesystem::path& path);

// A name such as "<table 1>" stands where a path would, for data that is in memory.
inline bool IsInMemory(std::string_view path) {
  return path.starts_with('<') && path.ends_with('>');
}

// `pattern` itself if it exists; else what its last part matches by * and ?, sorted.
std::vector<std::filesystem::path> Glob(const std::filesystem::path& pattern);

}  // namespace lamina
