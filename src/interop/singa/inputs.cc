#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "base/unicode.h"
#include "interop/singa/steps.h"

namespace lamina::singa {
namespace {

void CheckBackend(const LayerProto& conf) {
  const bool of_text = conf.type() == kCSVInput || conf.type() == kCSVOutput;
  const bool of_records = conf.type() == kRecordInput || conf.type() == kRecordOutput;
  const std::string& backend = conf.store_conf().backend();
  if (backend.empty() || (of_text && backend == "textfile") || (of_records && backend == "kvfile"))
    return;
  if (backend == "hdfsfile")
    Fail("Lamina cannot use HDFS; copy the file to a local disk, and write backend: \"kvfile\"");
  if (backend == "lmdb")
    Fail("Lamina cannot read LMDB; export its images, and use lamina convert or kImageFolderInput");
  if (backend == "imagefolder")
    Fail("there is no backend \"imagefolder\"; use the type kImageFolderInput");
  if (!of_text && !of_records) Fail("this type takes no backend");
  Fail("its backend is \"{}\", and this type's is \"{}\"", backend,
       of_text ? "textfile" : "kvfile");
}

void FromShard(LayerProto& conf) {
  if (!conf.has_sharddata_conf()) Fail("it needs sharddata_conf");
  const DataProto& own = conf.sharddata_conf();
  StoreProto& store = *conf.mutable_store_conf();
  std::error_code ignored;
  store.set_path(own.path() +
                 (std::filesystem::is_directory(own.path(), ignored) ? "/shard.dat" : ""));
  store.add_batchsize(own.batchsize());
  if (own.has_random_skip()) store.set_random_skip(own.random_skip());
  conf.clear_sharddata_conf();
  conf.set_type(kRecordInput);
}

void FromCharRnn(LayerProto& conf) {
  constexpr int64_t kLargestVocabulary = 1 << 16;
  const CharRNNProto& own = conf.char_rnn_conf();
  if (!own.has_path() || !own.has_vocab_path())
    Fail("it needs char_rnn_conf with a path and a vocab_path");
  const std::string vocabulary = ReadText(own.vocab_path(), kLargestVocabulary);
  if (vocabulary.empty() || vocabulary.find('\0') != std::string::npos)
    Fail("{}: it is empty, or has a zero byte", own.vocab_path());
  StoreProto& store = *conf.mutable_store_conf();
  store.set_path(own.path());
  store.add_batchsize(own.batchsize());
  store.set_shuffle(false);
  store.set_wrap(true);
  TextProto& text = *conf.mutable_text_conf();
  text.set_length(own.unroll_len());
  text.set_vocabulary(FromLatin1(vocabulary));
  text.set_bytes(true);
  text.set_in_lanes(true);
  conf.clear_char_rnn_conf();
  conf.set_type(kTextInput);
}

void FromDummy(LayerProto& conf) {
  *conf.mutable_batch_conf()->mutable_shape() = conf.dummy_conf().shape();
  conf.clear_dummy_conf();
  conf.set_type(kRandomInput);
}

void RewriteReader(LayerProto& conf) {
  if (conf.type() == kLMDBData)
    Fail("Lamina cannot read LMDB; export its images, and use lamina convert or kImageFolderInput");
  if (conf.type() == kShardData) FromShard(conf);
  if (conf.type() == kCharRNN) FromCharRnn(conf);
  if (conf.type() == kDummy && conf.dummy_conf().input()) FromDummy(conf);
  CheckBackend(conf);
  if (conf.type() != kRecordInput && conf.type() != kCSVInput) return;
  StoreProto& store = *conf.mutable_store_conf();
  if (!store.has_shuffle()) store.set_shuffle(false);
  if (!store.has_wrap()) store.set_wrap(true);
}

// These layers unpacked a reader's records. Now the reader scales them itself.
void RewriteParser(Layers& layers, LayerProto& conf) {
  if (conf.srclayers_size() != 1) Fail("it needs an input layer as its one source");
  const std::string source = conf.srclayers(0);
  if (conf.type() == kLabel || conf.type() == kRNNLabel) return MakeView(conf, source + ":1");
  for (PlacedLayer* input : Named(layers, source, conf)) {
    if (!IsInput(input->conf)) Fail("its source must be an input layer");
    StoreProto& store = *input->conf.mutable_store_conf();
    if (conf.type() == kMnist) {
      store.set_mean_value(conf.mnist_conf().norm_a() * conf.mnist_conf().norm_b());
      store.set_std_value(conf.mnist_conf().norm_a());
    } else if (conf.rgbimage_conf().has_meanfile()) {
      store.set_mean_file(conf.rgbimage_conf().meanfile());
    }
  }
  if (conf.type() == kMnist) return MakeView(conf, source);
  conf.mutable_rgbimage_conf()->clear_meanfile();
  conf.set_type(kImagePreprocess);
}

}  // namespace

void RewriteInputs(const Job& job, Layers& layers) {
  for (PlacedLayer& layer : layers) At(PlaceOf(job, layer), [&] { RewriteReader(layer.conf); });
  for (PlacedLayer& layer : layers) {
    const LayerType type = layer.conf.type();
    if (type == kLabel || type == kRNNLabel || type == kMnist || type == kRGBImage) {
      At(PlaceOf(job, layer), [&] { RewriteParser(layers, layer.conf); });
    } else if (layer.conf.rgbimage_conf().has_meanfile()) {
      Warn("{}: meanfile has no effect on this type; the input layer has mean_file",
           PlaceOf(job, layer));
      layer.conf.mutable_rgbimage_conf()->clear_meanfile();
    }
  }
}

}  // namespace lamina::singa
