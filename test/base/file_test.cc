#include "base/file.h"

#include <fcntl.h>

#include "support/fixtures.h"

namespace lamina::test {
namespace {

using AtomicFiles = FolderTest;

TEST_F(AtomicFiles, KeepThePermissionsOfWhatTheyReplace) {
  for (const auto mode : {fs::perms{0600}, fs::perms{0664}, fs::perms{0755}, fs::perms{0444}}) {
    WriteFile("out", "old");
    fs::permissions("out", mode);
    WriteFile("out", "new");
    EXPECT_EQ(fs::status("out").permissions(), mode);
    EXPECT_EQ(ReadBytes("out"), "new");
  }
}

TEST_F(AtomicFiles, WriteThroughLinksEvenToAFileThatIsNotThereYet) {
  fs::create_directory("folder");
  fs::create_symlink("../target", "folder/link");
  for (const char* text : {"first", "second"}) {
    WriteFile("folder/link", text);
    EXPECT_TRUE(fs::is_symlink("folder/link"));
    EXPECT_EQ(ReadBytes("target"), text);
  }
}

TEST_F(AtomicFiles, OfOnePathDoNotMix) {
  AtomicFile first("out");
  first.Write("one, ");
  AtomicFile second("out");
  second.Write("the other");
  first.Write("whole");
  second.Commit();
  EXPECT_EQ(ReadBytes("out"), "the other");
  first.Commit();
  EXPECT_EQ(ReadBytes("out"), "one, whole");
  EXPECT_THAT(Glob("out?*"), testing::IsEmpty());
}

TEST_F(AtomicFiles, ReuseWhatAKilledWriterLeft) {
  WriteBytes("out" + std::string(AtomicFile::kTemporarySuffix), "half of a long text");
  WriteFile("out", "new");
  EXPECT_EQ(ReadBytes("out"), "new");
  EXPECT_THAT(Glob("out?*"), testing::IsEmpty());
}

TEST_F(AtomicFiles, AddToADescriptorThatTheirPathNames) {
  WriteBytes("all", "old,");
  const FileDescriptor fd(open("all", O_WRONLY | O_APPEND | O_CLOEXEC));
  const std::string number = std::to_string(fd.get());
  fs::create_symlink("/dev/fd/" + number, "link");
  WriteFile("/dev/fd/" + number, "a,");
  WriteFile("/proc/self/fd/" + number, "b,");
  WriteFile("link", "c");
  EXPECT_EQ(ReadBytes("all"), "old,a,b,c");
}

}  // namespace
}  // namespace lamina::test
