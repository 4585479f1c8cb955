#include <atomic>

#include "base/text.h"
#include "huggingface/loopback_server.h"
#include "huggingface/support.h"

namespace lamina::test {
namespace {

using testing::Contains;
using testing::Each;
using testing::IsEmpty;

// A hub with the one model "tiny/bert", whose weights lie on a second server.
class Hub : public FolderTest {
 protected:
  using Response = LoopbackServer::Response;
  static constexpr const char* kSnapshots = "home/hub/models--tiny--bert/snapshots/";

  // Without the variables of the test's own environment, which could lead to another server or
  // cache.
  Outcome Import(const std::string& variables = "", const std::string& name = "tiny/bert") const {
    return Shell(
        fmt::format("unset $(env | grep -Eio '^(HF_|HUGGING|TRANSFORMERS_|[a-z]*_proxy)[a-z_]*'); "
                    "HF_HOME=home HF_ENDPOINT={} {} lamina import {} -o imported --length 7",
                    hub_.url(), variables, name));
  }
  static auto Succeeds() { return testing::Field(&Outcome::err, HasSubstr("imported a Bert")); }

  Response AnswerAsHub(const std::string& target) const {
    if (status_ != 200) return {status_};
    if (target.starts_with("/old/name"))
      return {307, "Location: /tiny/bert" + target.substr(9) + "\r\n"};
    const std::string name = fs::path(target).filename();
    if (!target.starts_with("/tiny/bert/resolve/") || !fs::exists(TinyModel("bert") / name))
      return {404};
    const std::string body = ReadBytes(TinyModel("bert") / name);
    const std::string etag = bad_etag_ ? "../../outside" : fmt::format("{:x}", StableHash(body));
    const std::string commit = fmt::format("X-Repo-Commit: c{}\r\n", commit_.load());
    if (name != "model.safetensors")
      return {200, fmt::format("{}ETag: W/\"{}\"\r\n", commit, etag), body};
    return {302,
            fmt::format("{}X-Linked-Etag: \"{}\"\r\nX-Linked-Size: {}\r\nLocation: {}/blob\r\n",
                        commit, etag, body.size(), store_.url())};
  }

  std::atomic<int> status_ = 200, commit_ = 1;
  std::atomic<size_t> withheld_ = 0;
  std::atomic<bool> bad_etag_ = false;
  LoopbackServer store_{[this](const std::string&) {
    return Response{200, "ETag: \"other\"\r\n", ReadBytes(TinyModel("bert") / "model.safetensors"),
                    withheld_};
  }};
  LoopbackServer hub_{[this](const std::string& target) { return AnswerAsHub(target); }};
};

TEST_F(Hub, FillsTheUsualCacheAndThenUsesIt) {
  ASSERT_THAT(Import(), Succeeds());
  EXPECT_TRUE(AreAsExpected(TinyOutputs("imported/model.safetensors", "bert"), "bert"));
  EXPECT_EQ(ReadBytes("home/hub/models--tiny--bert/refs/main"), "c1");
  EXPECT_EQ(fs::read_symlink(fs::path(kSnapshots) / "c1/model.safetensors"),
            fmt::format("../../blobs/{:x}",
                        StableHash(ReadBytes(TinyModel("bert") / "model.safetensors"))));
  hub_.TakeRequests();

  EXPECT_THAT(Import(), Succeeds());
  EXPECT_THAT(hub_.TakeRequests(),
              ElementsAre(HasSubstr("HEAD /tiny/bert/resolve/main/config.json")));
  commit_ = 2;  // Its files are the same.
  EXPECT_THAT(Import(), Succeeds());
  EXPECT_THAT(hub_.TakeRequests(), Each(testing::StartsWith("HEAD")));
  EXPECT_TRUE(fs::exists(fs::path(kSnapshots) / "c2/model.safetensors"));

  EXPECT_THAT(Import("HF_HUB_CACHE=elsewhere", "tiny/bert@refs/pr/3"), Succeeds());
  EXPECT_THAT(hub_.TakeRequests(), Contains(HasSubstr("/resolve/refs%2Fpr%2F3/config.json")));
  EXPECT_TRUE(fs::exists("elsewhere/models--tiny--bert/refs/refs/pr/3"));
}

TEST_F(Hub, WorksFromTheCacheWhenItIsOfflineOrDown) {
  EXPECT_THAT(Import("HF_HUB_OFFLINE=1").err, Mentions("HF_HUB_OFFLINE", "lacks the model"));
  EXPECT_THAT(hub_.TakeRequests(), IsEmpty());
  status_ = 503;
  EXPECT_EQ(Import().status, 1);
  status_ = 200;
  ASSERT_THAT(Import(), Succeeds());
  hub_.TakeRequests();
  EXPECT_THAT(Import("HF_HUB_OFFLINE=1"), Succeeds());
  EXPECT_THAT(hub_.TakeRequests(), IsEmpty());
  status_ = 503;
  EXPECT_THAT(Import().err, Mentions("503", "using the copy", "imported a Bert"));
}

TEST_F(Hub, AloneGetsTheToken) {
  ASSERT_THAT(Import("HF_TOKEN=made-up", "old/name"), Succeeds());
  EXPECT_THAT(hub_.TakeRequests(), Each(HasSubstr("Authorization: Bearer made-up\r\n")));
  EXPECT_THAT(store_.TakeRequests(),
              testing::AllOf(Not(IsEmpty()), Each(Not(HasSubstr("made-up")))));
  WriteBytes("home/token", "from-file\n");
  ASSERT_THAT(Import(), Succeeds());
  EXPECT_THAT(hub_.TakeRequests(), Each(HasSubstr("Authorization: Bearer from-file\r\n")));
}

TEST_F(Hub, IsReachedThroughAProxy) {
  LoopbackServer proxy([&](const std::string&) { return Response{502}; });
  EXPECT_THAT(Import("http_proxy=" + proxy.url()).err, HasSubstr("502"));
  EXPECT_THAT(proxy.TakeRequests(), ElementsAre(HasSubstr(hub_.url() + "/tiny/bert/")));
  EXPECT_THAT(hub_.TakeRequests(), IsEmpty());
}

TEST_F(Hub, ABrokenDownloadLeavesNothing) {
  withheld_ = 100;
  const Outcome broken = Import();
  EXPECT_EQ(broken.status, 1);
  EXPECT_THAT(broken.err, HasSubstr("downloading model.safetensors"));
  EXPECT_FALSE(fs::exists("imported"));
  EXPECT_EQ(Shell("ls home/hub/*/blobs | wc -l").out, "2\n");  // The config and the vocabulary.
  withheld_ = 0;
  EXPECT_THAT(Import(), Succeeds());
}

TEST_F(Hub, SaysWhyItRefuses) {
  EXPECT_THAT(Import("", "tiny/other").err, Mentions("tiny/other", "no such model"));
  EXPECT_THAT(Import("HF_ENDPOINT=:").err, Mentions("HF_ENDPOINT", "not an address"));
  bad_etag_ = true;
  EXPECT_THAT(Import().err, HasSubstr("no usable ETag"));
  status_ = 401;
  const Outcome gated = Import();
  EXPECT_EQ(gated.status, 2);
  EXPECT_THAT(gated.err, Mentions("gated", "HF_TOKEN"));
}

}  // namespace
}  // namespace lamina::test
