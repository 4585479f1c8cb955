#include "model/inheritance.h"

#include <algorithm>
#include <map>
#include <optional>

#include "base/fail.h"
#include "base/log.h"
#include "data/image/image.h"
#include "data/tokenizer/tokenizer.h"
#include "job/net_spec.h"
#include "job/table_inputs.h"
#include "job/text_inputs.h"
#include "job/validate.h"
#include "lamina/error.h"
#include "model/model_file.h"
#include "table/cells.h"

namespace lamina {
namespace {

std::optional<Job> JobOfModel(const std::filesystem::path& path) {
  try {
    return ReadModel(path).job;
  } catch (const Error&) {
    return std::nullopt;  // It is another's file, or else loading it says what is wrong.
  }
}

// Null if no layer passes the test.
const LayerProto* FindLayer(const Job& job, bool (*test)(const LayerProto&)) {
  const auto& layers = job.proto().neuralnet().layer();
  const auto found = std::ranges::find_if(layers, test);
  return found == layers.end() ? nullptr : &*found;
}

bool ReadsText(const LayerProto& layer) { return layer.type() == kTextInput; }
bool MayReadImages(const LayerProto& layer) {
  return layer.has_store_conf() && (!ReadsText(layer) || layer.store_conf().array_size() > 0);
}
bool HasImageRules(const LayerProto& layer) { return layer.image_conf().has_rules(); }
bool TrainsOnTable(const LayerProto& layer) {
  return layer.type() == kTableInput && InNet(layer, Phase::kTrain);
}

void TakeVocabulary(Job& job) {
  const LayerProto* input = FindLayer(job, ReadsText);
  if (input == nullptr || input->text_conf().has_vocabulary() || HasTokenizer(*input)) return;
  TextProto found;
  for (const std::string& path : job.proto().checkpoint_path()) {
    if (const std::optional<Job> earlier = JobOfModel(job.Locate(path))) {
      const LayerProto* theirs = FindLayer(*earlier, ReadsText);
      found = theirs != nullptr ? theirs->text_conf() : TextProto();
    }
  }
  for (LayerProto& layer : *job.proto().mutable_neuralnet()->mutable_layer()) {
    if (!ReadsText(layer) || HasTokenizer(layer)) continue;
    TextProto& text = *layer.mutable_text_conf();
    if (!found.vocabulary().empty()) text.set_vocabulary(found.vocabulary());
    if (!found.has_tokenizer_json() || !InNet(layer, Phase::kTrain)) continue;
    text.set_tokenizer_json(found.tokenizer_json());
    if (text.end_id().empty()) *text.mutable_end_id() = found.end_id();
  }
}

bool IsEmbedding(const LayerProto& layer) { return layer.type() == kEmbedding; }

// A tokenizer may gain tokens, but the rows of an embedding that is loaded must keep their meaning.
void RequireSameTokens(const Job& job, const Job& earlier, const std::string& path) {
  const LayerProto* ours = FindLayer(job, HasTokenizer);
  const LayerProto* theirs = FindLayer(earlier, HasTokenizer);
  const LayerProto* our_table = FindLayer(job, IsEmbedding);
  const LayerProto* their_table = FindLayer(earlier, IsEmbedding);
  if (ours == nullptr || theirs == nullptr || our_table == nullptr || their_table == nullptr ||
      our_table->embedding_conf().vocab_size() != their_table->embedding_conf().vocab_size())
    return;
  TextProto conf = ours->text_conf();
  if (conf.has_tokenizer()) conf.set_tokenizer(job.Locate(conf.tokenizer()).string());
  const std::string place = conf.has_tokenizer_json() ? job.Where("") : conf.tokenizer();
  const std::string json = TokenizerJsonOf(conf);
  if (json == theirs->text_conf().tokenizer_json()) return;
  const Tokenizer now = At(place, [&] { return Tokenizer::FromJson(json); });
  const Tokenizer then =
      At(path, [&] { return Tokenizer::FromJson(theirs->text_conf().tokenizer_json()); });
  for (int32_t id = 0; id < std::min(now.size(), then.size()); ++id) {
    if (now.Decode({&id, 1}) == then.Decode({&id, 1})) continue;
    Fail(
        "{} is not the tokenizer of {}: they give the id {} to different tokens. A file in the "
        "working directory is found before one beside the job",
        place, path, id);
  }
}

// The scale of each of LoRA's changes, by its layer.
std::map<std::string, double> LoraScales(const Job& job) {
  std::map<std::string, double> scales;
  for (const LayerProto& layer : job.proto().neuralnet().layer()) {
    if (layer.name().ends_with(".lora_scale")) scales[layer.name()] = layer.scale_conf().factor();
  }
  return scales;
}

void RequireSameLora(const Job& job, const Job& earlier, const std::string& path) {
  const std::map<std::string, double> theirs = LoraScales(earlier);
  if (theirs.empty() || std::ranges::includes(LoraScales(Validated(job)), theirs)) return;
  Fail(
      "{} holds changes that LoRA learned, which this job would drop or rescale. Give it the same "
      "`lora`, or start from a model that was saved with lora {{ merge: true }}",
      path);
}

void RequireSameMeaning(const Job& job) {
  for (const std::string& given : job.proto().checkpoint_path()) {
    const std::string path = job.Locate(given).string();
    const std::optional<Job> earlier = JobOfModel(path);
    if (!earlier) continue;
    RequireSameTokens(job, *earlier, path);
    RequireSameLora(job, *earlier, path);
  }
}

bool LacksFindings(const Job& job) {
  return FindLayer(job, TrainsOnTable) != nullptr && TableOf(job.proto()) == nullptr;
}

void TakeFindings(Job& job, const TableFindingsProto& found) {
  for (LayerProto& layer : *job.proto().mutable_neuralnet()->mutable_layer()) {
    if (TrainsOnTable(layer)) *layer.mutable_table_conf()->mutable_found() = found;
  }
}

void TakeImageRules(Job& job, const Job& earlier, const std::string& path) {
  const LayerProto* theirs = FindLayer(earlier, HasImageRules);
  if (theirs == nullptr || theirs->image_conf().rules() == kLatestImageRules ||
      FindLayer(job, HasImageRules) != nullptr)
    return;
  SetImageRules(job.proto(), theirs->image_conf().rules());
  Note("images are read as they were for {}, by image_conf {{ rules: {} }}", path,
       theirs->image_conf().rules());
}

}  // namespace

void InheritImageRules(Job& job) {
  if (job.proto().reset_mismatched() || FindLayer(job, MayReadImages) == nullptr) return;
  for (const std::string& path : job.proto().checkpoint_path()) {
    if (const std::optional<Job> earlier = JobOfModel(job.Locate(path)))
      TakeImageRules(job, *earlier, path);
  }
}

void InheritFromWeights(Job& job) {
  RequireSameMeaning(job);
  TakeVocabulary(job);
  InheritImageRules(job);
  if (job.proto().reset_mismatched() || !LacksFindings(job)) return;
  for (const std::string& path : job.proto().checkpoint_path()) {
    const std::optional<Job> earlier = JobOfModel(job.Locate(path));
    const TableProto* table = earlier ? TableOf(earlier->proto()) : nullptr;
    if (table == nullptr) continue;
    TableFindingsProto found = table->found();
    found.clear_rows();
    TakeFindings(job, found);
    Note("the columns are filled, scaled and encoded as they were for {}", path);
  }
}

// All the checkpoints of a run have the same rules, so any that is whole will do.
void InheritReadingRules(Job& job, const std::vector<std::filesystem::path>& checkpoints) {
  for (const std::filesystem::path& path : checkpoints) {
    const std::optional<Job> earlier = JobOfModel(path);
    if (!earlier) continue;
    TakeImageRules(job, *earlier, path);
    const TableProto* table = TableOf(earlier->proto());
    if (table != nullptr && table->found().rules() < kReadingRules && LacksFindings(job)) {
      TakeFindings(job, table->found());
      Note("the table is read by the earlier rules under which this run began");
    }
    return;
  }
}

}  // namespace lamina
