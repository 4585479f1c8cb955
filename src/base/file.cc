#include "base/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <climits>
#include <optional>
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

// The descriptor of this process that `path` names, as /dev/fd/1 and /proc/self/fd/1 do.
std::optional<int> DescriptorNamed(const fs::path& path) {
  std::error_code ignored;
  if (!fs::equivalent(path.parent_path(), "/proc/self/fd", ignored)) return std::nullopt;
  const std::string name = path.filename();
  int fd = -1;
  std::from_chars(name.data(), name.data() + name.size(), fd);
  return fd;
}

// Follows symbolic links, even to a file that is still to be made, but not through a descriptor.
fs::path TargetOfLinks(fs::path path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  for (int links = 0; links < kMostLinks && !DescriptorNamed(path); ++links) {
    const fs::path target = fs::read_symlink(path, error);
    if (error) break;
    path = path.parent_path() / target;
  }
  return path;
}

// As far as the process may. The owner comes first, since a new owner clears some permissions.
void CopyOwnerAndPermissions(const fs::path& from, int to) {
  constexpr const char* kAccessList = "system.posix_acl_access";
  struct stat old {};
  if (stat(from.c_str(), &old) != 0) return;
  [[maybe_unused]] const bool owned =
      fchown(to, old.st_uid, old.st_gid) == 0 || fchown(to, -1, old.st_gid) == 0;
  fchmod(to, old.st_mode & ALLPERMS);
  std::array<char, 4096> list{};
  if (const ssize_t size = getxattr(from.c_str(), kAccessList, list.data(), list.size()); size > 0)
    fsetxattr(to, kAccessList, list.data(), size, 0);
}

// The paths of the temporary files, where a signal handler may read them.
struct TemporarySlot {
  std::atomic<bool> taken;
  std::atomic<bool> filled;
  std::array<char, PATH_MAX> path;
};
std::array<TemporarySlot, 64> temporary_slots;

// Returns the slot, or -1 if none is free.
int RememberTemporary(const std::string& path) {
  for (int i = 0; i < std::ssize(temporary_slots) && path.size() < PATH_MAX; ++i) {
    TemporarySlot& slot = temporary_slots[i];
    if (slot.taken.exchange(true)) continue;
    slot.path[path.copy(slot.path.data(), path.size())] = '\0';
    slot.filled = true;
    return i;
  }
  return -1;
}

void ForgetTemporary(int slot) {
  if (slot < 0) return;
  temporary_slots[slot].filled = false;
  temporary_slots[slot].taken = false;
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

bool IsStillAt(int fd, const fs::path& path) {
  struct stat held {};
  struct stat named {};
  return fstat(fd, &held) == 0 && stat(path.c_str(), &named) == 0 && held.st_dev == named.st_dev &&
         held.st_ino == named.st_ino;
}

FileDescriptor OpenInPlace(const fs::path& path) {
  const std::optional<int> own = DescriptorNamed(TargetOfLinks(path));
  return FileDescriptor(own ? fcntl(*own, F_DUPFD_CLOEXEC, 0)
                            : open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
}

AtomicFile::AtomicFile(const fs::path& path) : path_(TargetOfLinks(path)) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path_, ignored);
  if (DescriptorNamed(path_) || (fs::exists(status) && !fs::is_regular_file(status))) {
    fd_ = OpenInPlace(path_);
  } else if (!OpenTemporary(path_) && (errno == EACCES || errno == EROFS) && fs::exists(status) &&
             faccessat(AT_FDCWD, path_.c_str(), W_OK, AT_EACCESS) == 0) {
    OpenTemporary(fs::temp_directory_path() / path_.filename());  // Only its folder is read-only.
  }
  if (!fd_.valid()) FailToCreate(path);
}

// A lock says that a name is in use, so the file that a killed process left is used again.
bool AtomicFile::OpenTemporary(const fs::path& name) {
  for (int n = 1; !fd_.valid(); ++n) {
    const fs::path path = fmt::format("{}{}{}", fs::absolute(name).string(), kTemporarySuffix,
                                      n > 1 ? std::to_string(n) : "");
    FileDescriptor fd(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    if (!fd.valid()) {
      const int error = errno;
      if (error == EACCES && access(path.c_str(), F_OK) == 0) continue;  // It is another user's.
      errno = error;
      return false;
    }
    if (flock(fd.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) continue;
    if (!IsStillAt(fd.get(), path)) continue;  // Its writer has just renamed it.
    if (lseek(fd.get(), 0, SEEK_END) > 0 && ftruncate(fd.get(), 0) != 0) continue;
    lseek(fd.get(), 0, SEEK_SET);
    fd_ = std::move(fd);
    temporary_ = path;
  }
  slot_ = RememberTemporary(temporary_);
  if (!fs::is_symlink(temporary_)) CopyOwnerAndPermissions(path_, fd_.get());
  return true;
}

AtomicFile::~AtomicFile() {
  ForgetTemporary(slot_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::CopyIntoPlace() const {
  const FileDescriptor target(open(path_.c_str(), O_WRONLY | O_CLOEXEC));
  const off_t size = lseek(fd_.get(), 0, SEEK_END);
  flock(target.get(), LOCK_EX);
  // A disk that is too full then fails before any of the old bytes are lost.
  bool copied =
      target.valid() &&
      (size == 0 || (errno = posix_fallocate(target.get(), 0, size)) == 0 || errno != ENOSPC);
  for (off_t done = 0; copied && done < size;)
    copied = sendfile(target.get(), fd_.get(), &done, size - done) > 0;
  if (!copied || ftruncate(target.get(), size) != 0 || fsync(target.get()) != 0)
    FailRun("cannot write {}: {}", path_.string(), SystemMessage());
}

void AtomicFile::Commit() {
  if (temporary_.empty()) return;
  if (fsync(fd_.get()) != 0) FailRun("cannot write {}: {}", path_.string(), SystemMessage());
  if (rename(temporary_.c_str(), path_.c_str()) != 0) {
    const std::string why = SystemMessage();
    // A mount point, a folder that is read-only, or another user's file in a sticky folder.
    const bool pinned =
        errno == EBUSY || errno == EXDEV || errno == EROFS || errno == EACCES || errno == EPERM;
    if (!pinned || access(path_.c_str(), F_OK) != 0)
      FailRun("cannot write {}: {}", path_.string(), why);
    return CopyIntoPlace();
  }
  ForgetTemporary(std::exchange(slot_, -1));
  temporary_.clear();
  flock(fd_.get(), LOCK_UN);
  // The rename lasts through a power cut once the folder is synced. Not every file system can.
  const FileDescriptor folder(
      open(fs::absolute(path_).parent_path().c_str(), O_RDONLY | O_CLOEXEC));
  if (folder.valid()) fsync(folder.get());
}

void RemoveTemporaryFiles() {
  for (const TemporarySlot& slot : temporary_slots) {
    if (slot.filled) unlink(slot.path.data());
  }
}

void WriteFile(const fs::path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.Write(bytes);
  file.Commit();
}

std::string SizeAndTime(const fs::path& path) {
  std::error_code ignored;
  return fmt::format("{} {}", fs::file_size(path, ignored),
                     fs::last_write_time(path, ignored).time_since_epoch().count());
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
