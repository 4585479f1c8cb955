#include "fuzz/targets.h"
#include "lamina/error.h"
#include "support/fixtures.h"

namespace lamina::test {
namespace {

using Corpus = FolderTest;

// The seeds, and each input in which a fuzzer found a fault. Those named bad-* must be refused.
TEST_F(Corpus, IsReadOrRefusedAsItsNamesSay) {
  for (const auto& [name, target] : FuzzTargets()) {
    int files = 0;
    for (const fs::path& path :
         fs::directory_iterator(SourceFolder() / "test/fuzz/corpus" / name)) {
      SCOPED_TRACE(path);
      ++files;
      const auto read = [&, &target = target] { target(ReadBytes(path)); };
      if (path.filename().string().starts_with("bad-")) {
        EXPECT_NE(ErrorOf(read), "");
      } else {
        EXPECT_NO_THROW(read());
      }
    }
    EXPECT_GT(files, 0) << name;
  }
}

}  // namespace
}  // namespace lamina::test
