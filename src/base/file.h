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

// Writes under a temporary name; Commit syncs the file and renames it. Without Commit, what was at
// `path` stays. A path that is a device or a pipe is written in place.
class AtomicFile {
 public:
  // Throws Error if the file cannot be made.
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void Write(std::string_view bytes) { WriteAll(fd_.get(), bytes, path_); }
  void Commit();

  static constexpr std::string_view kTemporarySuffix = ".lamina-tmp";

 private:
  std::filesystem::path path_;
  std::filesystem::path temporary_;
  FileDescriptor fd_;
};

void WriteFile(const std::filesystem::path& path, std::string_view bytes);

// `pattern` itself if it exists; else what its last part matches by * and ?, sorted.
std::vector<std::filesystem::path> Glob(const std::filesystem::path& pattern);

}  // namespace lamina
