// The layers that write their first source's real rows out. A second source is their labels.
#include <unistd.h>

#include <cmath>
#include <map>
#include <mutex>

#include "base/fail.h"
#include "base/file.h"
#include "interop/singa/kv_file.h"
#include "lamina/job.pb.h"
#include "layers/built_in.h"

namespace lamina {
namespace {

// A file that starts empty at its first row. The layers of all nets that name it add to it in turn.
class RowFile {
 public:
  explicit RowFile(std::string path) : path_(std::move(path)) {}

  static std::shared_ptr<RowFile> Named(const std::string& path) {
    static std::mutex mutex;
    static std::map<std::string, std::weak_ptr<RowFile>> files;
    const std::lock_guard lock(mutex);
    std::shared_ptr<RowFile> file = files[path].lock();
    if (!file) files[path] = file = std::make_shared<RowFile>(path);
    return file;
  }

  void Append(std::string_view bytes) {
    if (!fd_.valid()) fd_ = OpenInPlace(path_);
    if (!fd_.valid()) FailRun("cannot write {}: {}", path_, SystemMessage());
    WriteAll(fd_.get(), bytes, path_);
  }

  int64_t NextRow() { return rows_++; }

 private:
  std::string path_;
  FileDescriptor fd_;
  int64_t rows_ = 0;
};

class FileOutputLayer : public FullPrecision<OutputLayer> {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    const std::filesystem::path path = conf.store_conf().path();
    if (path.empty()) Fail("it needs store_conf {{ path: \"...\" }}");
    if (access(std::filesystem::absolute(path).parent_path().c_str(), W_OK) != 0)
      Fail("cannot write {}: {}", path.string(), SystemMessage());
    if (net.num_sources() > 2 || (net.num_sources() == 2 && net.source(1).shape.row_size() != 1))
      Fail("it takes one source, and perhaps a label for each row");
    as_text_ = conf.type() == kCSVOutput;
    file_ = RowFile::Named(path);
    net.Declare(Trait::kWritesRows);
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    std::string bytes;
    for (int64_t row = 0; row < pass.step()->rows; ++row) {
      Record record{pass.source(0).Rows(row, 1).Reshaped(pass.source(0).shape().Row())};
      if (pass.num_sources() == 2)
        record.label = pass.source(1).Rows(row, 1).ToVector<int32_t>()[0];
      bytes += as_text_ ? Line(record) : KvTuple(std::to_string(file_->NextRow()), record);
    }
    file_->Append(bytes);
  }

 private:
  static std::string Line(const Record& record) {
    std::string line = record.label ? fmt::format("{},", *record.label) : "";
    for (const double value : record.values.ToVector<double>())
      fmt::format_to(std::back_inserter(line), "{:f},", value);
    line.back() = '\n';
    return line;
  }

  bool as_text_ = true;
  std::shared_ptr<RowFile> file_;
};

class CharacterOutputLayer : public FullPrecision<OutputLayer> {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    constexpr int64_t kLargestVocabulary = 1 << 16;
    net.ExpectSources(1);
    if (!conf.char_rnn_conf().has_vocab_path())
      Fail("it needs char_rnn_conf {{ vocab_path: \"...\" }}");
    vocabulary_ = ReadText(conf.char_rnn_conf().vocab_path(), kLargestVocabulary);
    net.Declare(Trait::kWritesRows);
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    std::string text;
    for (const double id : pass.source(0).Rows(0, pass.step()->rows).ToVector<double>()) {
      const bool known = id >= 0 && id < static_cast<double>(vocabulary_.size());
      if (!known)
        Fail("it got the id {}, and its vocabulary has {} characters", id, vocabulary_.size());
      text += vocabulary_[static_cast<size_t>(id)];
    }
    WriteAll(STDOUT_FILENO, text, "standard output");
  }

 private:
  std::string vocabulary_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<FileOutputLayer>("kCSVOutput", {.summary = "Writes its source's rows to a text file",
                                               .settings = {"store_conf"}});
  registry.Add<FileOutputLayer>("kRecordOutput", {.summary = "Writes its source's rows to a kvfile",
                                                  .settings = {"store_conf"}});
  registry.Add<CharacterOutputLayer>(
      "kCharRNNOutput",
      {.summary = "Prints the character of each id", .settings = {"char_rnn_conf"}});
}

}  // namespace lamina
