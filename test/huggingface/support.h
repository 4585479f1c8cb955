// The tiny models that make_models.py writes.
#pragma once

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "interop/huggingface/import.h"
#include "lamina/predictor.h"
#include "model/safetensors.h"
#include "support/fixtures.h"

namespace lamina::test {

inline constexpr int64_t kTinyLength = 7;  // Tokens in their rows.

inline const std::vector<std::string> kTinyEmbedders{"bert_masked", "bert_sentences"};
inline const std::vector<std::string> kTinyWithLoss{"bert",           "distilbert",      "roberta",
                                                    "gpt2",           "gpt2_classifier", "llama",
                                                    "llama3_sharded", "llama_linear",    "vit"};

inline std::vector<std::string> AllTinyModels() {
  std::vector<std::string> names = kTinyWithLoss;
  names.insert(names.end(), kTinyEmbedders.begin(), kTinyEmbedders.end());
  return names;
}

inline fs::path TinyModel(const std::string& name) {
  return SourceFolder() / "test/huggingface/models" / name;
}

// What `transformers` computes.
inline NamedBlobs ExpectedOf(const std::string& name) {
  return ReadSafetensors(TinyModel(name) / "expected.safetensors").tensors;
}

// Into the folder "imported". `source` is the model's own folder, unless it is given.
inline Imported ImportTiny(const std::string& name, const fs::path& source = {}) {
  return huggingface::Import(source.empty() ? TinyModel(name) : source, "imported",
                             {.length = name == "vit" ? std::nullopt : std::optional(kTinyLength)});
}

// The logits or the embeddings of the expected inputs, in fp32.
inline Blob TinyOutputs(const fs::path& model, const std::string& name,
                        const std::string& device = "cpu") {
  const bool embeds = std::ranges::count(kTinyEmbedders, name) > 0;
  return Predictor(model, {device, embeds ? "" : "logits", {"precision=kFP32"}})
      .Predict(ExpectedOf(name).at("inputs"));
}

// Whether they are those of `transformers`. A language model's are compared at the real tokens.
inline testing::AssertionResult AreAsExpected(const Blob& outputs, const std::string& name) {
  const NamedBlobs expected = ExpectedOf(name);
  const Blob& wanted = expected.at("outputs");
  if (outputs.shape().rank() == 3 && outputs.shape() == wanted.shape()) {
    const Shape tokens{outputs.shape().Count(0, 2), outputs.shape()[2]};
    for (int64_t i = 0; i < tokens[0]; ++i) {
      if (expected.at("inputs").data<int32_t>()[i] >= 0) continue;
      outputs.Reshaped(tokens).Rows(i, 1).Zero();
      wanted.Reshaped(tokens).Rows(i, 1).Zero();
    }
  }
  return Near(outputs, wanted, 2e-5);
}

// A copy of a model in the folder "copy", for a test to change.
inline fs::path CopyOfTiny(const std::string& name) {
  fs::remove_all("copy");
  fs::copy(TinyModel(name), "copy", fs::copy_options::recursive);
  return "copy";
}

inline void PatchJson(const fs::path& file, const std::string& patch) {
  nlohmann::json json = nlohmann::json::parse(ReadBytes(file));
  json.merge_patch(nlohmann::json::parse(patch));
  WriteBytes(file, json.dump());
}

inline void ChangeTensors(const fs::path& folder, const std::function<void(NamedBlobs&)>& change) {
  TensorFile file = ReadSafetensors(folder / "model.safetensors");
  change(file.tensors);
  WriteSafetensors(folder / "model.safetensors", file);
}

// reviews.csv, in the words of the tiny BERT. `label` says whether a text has "good" or "bad" in
// it, and so does the number `stars`.
inline void WriteReviews(int rows = 120, const fs::path& path = "reviews.csv") {
  const std::array<const char*, 7> words{"film", "a", "very", "the", "plot", "is", "fun"};
  std::string text = "id,text,label,stars\n";
  for (int i = 0; i < rows; ++i) {
    text += fmt::format("{},\"{} {} {} {}\",{},{}\n", i, words[i % 7], words[i / 7 % 7],
                        i % 2 == 0 ? "good" : "bad", words[i / 49 % 7],
                        i % 2 == 0 ? "liked" : "disliked", (i % 2 == 0 ? 900 : 300) + i * 0.01);
  }
  WriteBytes(path, text);
}

}  // namespace lamina::test
