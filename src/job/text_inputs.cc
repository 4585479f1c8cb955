#include "job/text_inputs.h"

#include "base/fail.h"
#include "base/file.h"
#include "base/unicode.h"
#include "job/net_spec.h"
#include "job/schema.h"
#include "job/wiring.h"

namespace lamina {
namespace {

// Null if there is none. With several, it is the one of the same name.
const LayerProto* TrainedTwinOf(const LayerProto& layer, const NetProto& net) {
  const LayerProto* twin = nullptr;
  for (const LayerProto& other : net.layer()) {
    if (other.type() == kTextInput && HasTokenizer(other) && InNet(other, Phase::kTrain) &&
        (twin == nullptr || other.name() == layer.name()))
      twin = &other;
  }
  return twin;
}

void TakeTextSettings(const LayerProto& trained, LayerProto& layer) {
  TextProto settings = trained.text_conf();
  settings.clear_begin();
  settings.clear_end();
  settings.clear_stride();
  settings.clear_in_lanes();
  if (!layer.text_conf().end_id().empty()) settings.clear_end_id();
  settings.set_length(
      static_cast<int32_t>(LengthOf(layer.store_conf().shape().empty() ? trained : layer)));
  settings.MergeFrom(layer.text_conf());
  *layer.mutable_text_conf() = std::move(settings);
}

void CheckTextSettings(const LayerProto& layer) {
  const TextProto& text = layer.text_conf();
  if (text.has_column() && !HasTokenizer(layer))
    Fail("a `column` of texts needs text_conf {{ tokenizer: \"tokenizer.json\" }}");
  if (ReadsTokens(layer) && (text.has_vocabulary() || text.bytes()))
    Fail("vocabulary and bytes are for characters, and it reads tokens; leave them out");
  if (text.has_label_column() && !text.has_column())
    Fail("it has a label_column, and so needs the `column` that holds the texts");
  if (text.has_column() && (text.has_stride() || text.in_lanes() || text.has_id_type()))
    Fail("stride, in_lanes and id_type are for one long text, and it reads a `column`");
}

void CompleteTokenInput(LayerProto& layer) {
  TextProto& text = *layer.mutable_text_conf();
  if (HasTokenizer(layer)) text.set_tokenizer_json(TokenizerJsonOf(text));
  text.set_length(static_cast<int32_t>(LengthOf(layer)));
  StoreProto& store = *layer.mutable_store_conf();
  store.clear_shape();
  store.add_shape(text.length());
  store.set_integers(true);
}

}  // namespace

std::string ReaderOf(const LayerProto& layer) {
  if (!ReadsTokens(layer)) return TypeOf(layer);
  return layer.text_conf().has_column() ? kTextColumnReader : kTokenReader;
}

bool ReadsTokens(const LayerProto& layer) {
  const TextProto& text = layer.text_conf();
  return layer.type() == kTextInput && !layer.has_user_type() &&
         (HasTokenizer(layer) || text.has_id_type() ||
          (layer.store_conf().path().ends_with(".npy") && !text.bytes() && !text.has_vocabulary()));
}

std::string TokenizerJsonOf(const TextProto& conf) {
  constexpr int64_t kLargestFile = 48'000'000;
  if (conf.has_tokenizer_json()) return conf.tokenizer_json();
  std::error_code ignored;
  if (std::filesystem::is_directory(conf.tokenizer(), ignored))
    Fail("{} is a folder; name the tokenizer.json in it", conf.tokenizer());
  const std::string bytes = ReadText(conf.tokenizer(), kLargestFile);
  std::string text = At(conf.tokenizer(), [&] { return NormalizeText(bytes); });
  if (text.empty() || text.find('\0') != std::string::npos || !IsUtf8(text))
    Fail("{}: it is not JSON text, and so is not a tokenizer.json", conf.tokenizer());
  return text;
}

void CompleteTextInputs(Job& job) {
  for (int i = 0; i < job.proto().neuralnet().layer_size(); ++i) {
    LayerProto& layer = *job.proto().mutable_neuralnet()->mutable_layer(i);
    if (layer.type() != kTextInput) continue;
    if (!HasTokenizer(layer) && !InNet(layer, Phase::kTrain)) {
      if (const LayerProto* twin = TrainedTwinOf(layer, job.proto().neuralnet()))
        TakeTextSettings(*twin, layer);
    }
    At(fmt::format("{}: layer \"{}\"", job.Where(LayerPath(i) + ".text_conf"), layer.name()), [&] {
      CheckTextSettings(layer);
      if (ReadsTokens(layer)) CompleteTokenInput(layer);
    });
  }
}

}  // namespace lamina
