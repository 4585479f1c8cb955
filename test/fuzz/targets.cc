#include "fuzz/targets.h"

#include <sstream>

#include "base/fail.h"
#include "data/array_file.h"
#include "data/cifar.h"
#include "data/image/labels.h"
#include "data/number_lines.h"
#include "data/text/token_file.h"
#include "data/tokenizer/tokenizer.h"
#include "interop/singa/checkpoint.h"
#include "interop/singa/kv_file.h"
#include "job/net_spec.h"
#include "model/model_file.h"
#include "net/lone_layer.h"
#include "report/metrics_file.h"
#include "support/files.h"
#include "support/zip.h"
#include "table/cells.h"
#include "table/encoder.h"
#include "table/findings.h"
#include "table/split.h"
#include "train/worker.h"

namespace lamina::test {
namespace {

constexpr int64_t kSmall = 1 << 20;  // Larger work finds nothing more, and slows the search.

fs::path AsFile(const std::string& bytes, const char* name = "input") {
  WriteBytes(name, bytes);
  return name;
}

// A job can name a plugin to load, and files to read and write. These must stay in the folder.
void RequireHarmless(const std::string& text) {
  if (text.find_first_of("/\\") != std::string::npos || text.find("plugin") != std::string::npos)
    Fail("it could reach outside its folder");
}

void PlanAndStep(const Job& job) {
  if (job.proto().gpu_size() > 0) return;
  if (!fs::exists("x.npy")) {
    WriteNpy("x.npy", RandomBlob({5, 72}, 0));
    WriteNpy("y.npy", Blob::From<int32_t>({5}, {0, 1, 2, 1, 0}));
    WriteBytes("text", "abacabacabacabacabacabacabacabacabacabac");
    WriteBytes("letters", "abc");
  }
  PlannedJob planned(job, {"cpu"});
  if (planned.memory().total() > kSmall || planned.train_net().plan().calls.size() > 300) return;
  planned.ReadData();
  planned.Allocate();
  planned.params().Initialize();
  Worker(planned).Train(0, 1);
}

void JobFile(const std::string& text) {
  RequireHarmless(text);
  PlanAndStep(Job::FromText(text, "job"));
}

void ApplyOverrides(const std::string& lines) {
  RequireHarmless(lines);
  Job job = Job::FromText(R"(train_steps: 2 updater { type: kAdam learning_rate { base_lr: 0.1 } }
    neuralnet {
      block { name: "unit" layer { name: "conv" type: kConvolution convolution_conf { num_filters: 2 } }
                           layer { name: "norm" type: kBatchNorm } }
      layer { name: "data" type: kArrayInput store_conf { path: "x.npy" label_path: "y.npy" shape: [2, 6, 6] batchsize: 4 } }
      layer { name: "a" block: "unit" }
      layer { name: "fc" type: kInnerProduct param { name: "w" } innerproduct_conf { num_output: 10 } }
      layer { name: "loss" type: kSoftmaxLoss } })",
                          "job");
  std::istringstream text(lines);
  for (std::string line; std::getline(text, line);) job.Set(line);
  PlanAndStep(job);
}

void Array(const std::string& bytes) {
  const ArrayFile file(AsFile(bytes));
  if (file.shape().size() > kSmall || file.shape().size() == 0) return;
  const Blob whole = file.Read(file.holds_floats() ? DType::kFloat32 : DType::kInt32);
  if (!file.WhyNotByRows()) file.ReadRow(file.shape()[0] - 1, whole.dtype(), whole.raw());
}

void Cifar(const std::string& bytes) {
  const CifarFiles files(AsFile(bytes));
  files.ReadRow(files.shape()[0] - 1, Blob(files.shape().Row(), DType::kUInt8).raw());
}

void Records(const std::string& bytes) {
  const KvFile file(AsFile(bytes));
  for (int64_t i = 0; i < file.size(); ++i) file.Read(i);
}

void Numbers(const std::string& bytes) {
  const NumberLines file(AsFile(bytes), ", ");
  for (int64_t i = 0; i < file.size(); ++i) file.Read(i);
}

void TableFile(const std::string& bytes) {
  TableProto conf;
  conf.set_skip_bad_rows(true);
  conf.set_target("1");
  conf.set_bins(4);
  Table blocks(AsFile(bytes), conf, 16);
  while (blocks.ReadMore()) continue;
  const std::shared_ptr<const TableData> data = LoadTable("input", conf);
  const TableFindingsProto found =
      FindEncodings(*data, RowsFor(Phase::kTrain, *data, conf.split()), conf);
  const TableEncoder encoder(found, data->features);
}

// The file's first bytes must stay those of its format, or it would be read as text.
void TableOfFormat(const std::string& bytes, std::string_view start, const char* name) {
  if (!bytes.starts_with(start)) return;
  const Table table(AsFile(bytes, name), {});
}

// A sheet, the shared strings and the styles, with form feeds between them. A change to a whole
// workbook seldom gets past its checksums.
void XlsxParts(const std::string& bytes) {
  std::istringstream text(bytes);
  std::array<std::string, 3> parts;
  for (std::string& part : parts) std::getline(text, part, '\f');
  WriteXlsx("input.xlsx", parts[0], parts[1], parts[2]);
  const Table table("input.xlsx", {});
}

void Parquet(const std::string& bytes) {
  if (fs::exists(BuildFolder() / "lib/lamina/parquet.so")) TableOfFormat(bytes, "PAR1", "input");
}

void ReadCell(const std::string& cell) {
  for (const CellStyle& style :
       {CellStyle{}, CellStyle{',', '.', true}, CellStyle{'.', CellStyle::kNoMark}}) {
    ParseNumber(cell, style);
    ParseDate(cell, style);
  }
  ParseBoolean(cell);
  IsMissing(cell);
  KeyOf(cell);
  Shown(cell);
}

void Text(const std::string& bytes) {
  AsFile(bytes);
  for (const char* settings : {"", "bytes: true in_lanes: true"}) {
    const auto reader = Registry::Global().Create<DataReader>("kTextInput");
    reader->Open(ParseLayer(fmt::format("type: kTextInput store_conf {{ path: 'input' batchsize: 2 "
                                        "}} text_conf {{ length: 3 {} }}",
                                        settings)),
                 DType::kFloat32);
    reader->Read();
  }
}

void TokenizerFile(const std::string& json) {
  const Tokenizer tokenizer = Tokenizer::FromJson(json);
  tokenizer.Decode(tokenizer.Encode("The cat's  12 cafés <mask> <left>中文\t😀 [MASK]\r\n"));
  tokenizer.Decode(std::array{0, 1, 130, tokenizer.size() - 1}, false);
}

void Tokens(const std::string& bytes) {
  const TokenFile file(AsFile(bytes), 2);
  std::vector<int32_t> ids(file.size());
  file.Read(0, ids);
}

// It is parsed, differentiated, scheduled and run.
void Expression(const std::string& bytes) {
  LayerProto conf = ParseLayer(
      "type: kFormula formula_conf { expression: '' input: ['x', 'y'] learn { name: 'W' shape: [3, "
      "1] } }");
  conf.mutable_formula_conf()->set_expression(bytes);
  if (bytes.find('W') == std::string::npos) conf.mutable_formula_conf()->clear_learn();
  const LoneLayer layer(conf, {{{2, 3, 5}}, {{2, 5}}}, {});
  layer.Forward();
  if (layer.blobs().output_grads[0]) layer.Backward();
}

void Picture(const std::string& bytes) {
  const ImageFit fit{{3, 5, 7}};
  ReadImage(AsFile(bytes), fit, DType::kFloat32, Blob(fit.shape).raw());
}

void ImageList(const std::string& bytes) {
  RequireHarmless(bytes);
  ReadImageLabels(ReadImageList(AsFile(bytes)), {}, DType::kFloat32);
}

void SingaCheckpoint(const std::string& bytes) {
  if (!IsSingaCheckpoint(AsFile(bytes))) return;
  std::vector<Blob> parts;
  for (const auto& [name, blob] : ReadSingaCheckpoint("input")) parts.push_back(blob);
  if (!parts.empty()) Assemble(parts, {4, 3});
}

}  // namespace

const std::map<std::string, std::function<void(const std::string&)>>& FuzzTargets() {
  static const std::map<std::string, std::function<void(const std::string&)>> kTargets{
      {"array", Array},
      {"cell", ReadCell},
      {"cifar", Cifar},
      {"formula", Expression},
      {"image", Picture},
      {"image_list", ImageList},
      {"job", JobFile},
      {"json_lines", [](const std::string& bytes) { TableOfFormat(bytes, "", "input.jsonl"); }},
      {"kvfile", Records},
      {"metrics",
       [](const std::string& bytes) { ReadMetrics(AsFile(bytes), [](const MetricsLine&) {}); }},
      {"npz", Array},
      {"numbers", Numbers},
      {"overrides", ApplyOverrides},
      {"parquet", Parquet},
      {"safetensors", [](const std::string& bytes) { ReadModel(AsFile(bytes)); }},
      {"singa_checkpoint", SingaCheckpoint},
      {"table", TableFile},
      {"text", Text},
      {"token_file", Tokens},
      {"tokenizer", TokenizerFile},
      {"xlsx", [](const std::string& bytes) { TableOfFormat(bytes, "PK", "input"); }},
      {"xlsx_parts", XlsxParts}};
  return kTargets;
}

}  // namespace lamina::test
