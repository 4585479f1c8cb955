#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include <fnmatch.h>
#include "base/fail.h"
#include "base/text.h"

namespace lamina {

namespace fs = std::filesystem;

namespace {

FileDescriptor OpenToRead(const fs::path& path, int flags) {
  FileDescriptor fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | flags));
  if (!fd.valid()) Fail("cannot open the file: {}", SystemMessage());
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) Fail("this is a folder, and a file is needed");
  return fd;
}

// A missing folder is the user's mistake, but a full disk is a failed run.
[[noreturn]] void FailToCreate(const fs::path& path) {
  const bool machine_fault = errno == ENOSPC || errno == EDQUOT || errno == EIO;
  const std::string message = fmt::format("cannot write {}: {}", path.string(), SystemMessage());
  if (machine_fault) throw RunError(message);
  throw Error(message);
}

}  // namespace

std::string SystemMessage() { return std::generic_category().message(errno); }

FileDescriptor::~FileDescriptor() {
  if (valid()) close(fd_);
}

InputFile::InputFile(const fs::path& path) : fd_(OpenToRead(path, O_NONBLOCK)) {
  struct stat status {};
  if (fstat(fd(), &status) != 0 || !S_ISREG(status.st_mode)) {
    Fail("this is a pipe or a device, and a regular file is needed");
  }
  size_ = status.st_size;
}

void InputFile::ReadAt(int64_t offset, void* into, int64_t bytes) const {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t got = pread(fd(), static_cast<char*>(into) + done, bytes - done, offset + done);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) FailRun("cannot read the file: {}", SystemMessage());
    if (got == 0) Fail("the file is cut short, at byte {}", FormatCount(offset + done));
    done += got;
  }
}

std::string InputFile::Text(int64_t offset, int64_t bytes) const {
  std::string text(std::clamp<int64_t>(size_ - offset, 0, bytes), '\0');
  ReadAt(offset, text.data(), std::ssize(text));
  return text;
}

std::string ReadAll(int fd, int64_t most_bytes) {
  const auto admit = [&](int64_t bytes) {
    if (bytes > most_bytes) Fail("the file is over {}", FormatBytes(most_bytes));
  };
  std::string text;
  if (struct stat status{}; fstat(fd, &status) == 0 && S_ISREG(status.st_mode)) {
    admit(status.st_size);
    text.reserve(status.st_size);
  }
  std::array<char, 1 << 16> block{};
  while (const ssize_t got = read(fd, block.data(), block.size())) {
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) FailRun("cannot read the file: {}", SystemMessage());
    text.append(block.data(), got);
    admit(std::ssize(text));
  }
  return text;
}

std::string ReadText(const fs::path& path, int64_t most_bytes) {
  return At(path.string(), [&] { return ReadAll(OpenToRead(path, 0).get(), most_bytes); });
}

void WriteAll(int fd, std::string_view bytes, const fs::path& path) {
  while (!bytes.empty()) {
    const ssize_t put = write(fd, bytes.data(), bytes.size());
    if (put < 0 && errno == EINTR) continue;
    if (put < 0) FailRun("cannot write {}: {}", path.string(), SystemMessage());
    bytes.remove_prefix(put);
  }
}

AtomicFile::AtomicFile(const fs::path& path) : path_(path) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  if (fs::is_regular_file(status)) path_ = fs::canonical(path);  // Follows a symbolic link.
  if (fs::is_regular_file(status) || !fs::exists(status)) {
    temporary_ = path_.string() + std::string(kTemporarySuffix);
  }
  const fs::path& target = temporary_.empty() ? path_ : temporary_;
  fd_ = FileDescriptor(open(target.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!fd_.valid()) FailToCreate(path);
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::Commit() {
  if (temporary_.empty()) return;
  if (fsync(fd_.get()) != 0 || rename(temporary_.c_str(), path_.c_str()) != 0) {
    FailRun("cannot write {}: {}", path_.string(), SystemMessage());
  }
  temporary_.clear();
  // The rename lasts through a power cut once the folder is synced. Not every file system can.
  const FileDescriptor folder(
      open(fs::absolute(path_).parent_path().c_str(), O_RDONLY | O_CLOEXEC));
  if (folder.valid()) fsync(folder.get());
}

void WriteFile(const fs::path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.Write(bytes);
  file.Commit();
}

std::vector<std::filesystem::path> Glob(const std::filesystem::path& pattern) {
  std::error_code ignored;
  if (std::filesystem::exists(pattern, ignored)) return {pattern};
  std::vector<std::filesystem::path> found;
  if (pattern.filename().string().find_first_of("*?") == std::string::npos) return found;
  for (const auto& entry : std::filesystem::directory_iterator(
           std::filesystem::absolute(pattern).parent_path(), ignored)) {
    if (fnmatch(pattern.filename().c_str(), entry.path().filename().c_str(), FNM_PERIOD) == 0)
      found.push_back(entry.path());
  }
  std::sort(found.begin(), found.end());
  return found;
}

}  // namespace lamina
