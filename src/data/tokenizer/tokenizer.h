#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace lamina {

// A WordPiece or byte-level BPE tokenizer, which gives the ids that Hugging Face's `tokenizers`
// library does. It is cheap to copy, and any thread may use it.
class Tokenizer {
 public:
  // Takes the text of a tokenizer.json, but not its truncation and padding, which are the caller's
  // to choose. Throws Error, naming the part, if it is damaged or of another kind.
  static Tokenizer FromJson(std::string_view json);

  struct Truncated {
    std::vector<int32_t> ids;
    bool is_cut = false;
  };

  // `special_tokens` adds those that go around a text, such as [CLS] and [SEP]. Throws Error unless
  // the text is UTF-8.
  std::vector<int32_t> Encode(std::string_view text, bool special_tokens = true) const {
    return EncodeAtMost(text, INT64_MAX, special_tokens).ids;
  }
  // The text is cut so that there are at most `most` ids, with the special tokens.
  Truncated EncodeAtMost(std::string_view text, int64_t most, bool special_tokens = true) const;
  // An id that has no token gives no text, and bytes that are not UTF-8 give U+FFFD.
  std::string Decode(std::span<const int32_t> ids, bool special_tokens = true) const;

  // A token as the file writes it, such as "Ġthe" or "##ing".
  std::optional<int32_t> Find(std::string_view token) const;
  // One more than the greatest id.
  int32_t size() const;

 private:
  friend class StreamDecoder;
  struct Parts;

  explicit Tokenizer(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

  std::shared_ptr<const Parts> parts_;
};

// Decodes a token at a time. A character that spans tokens is held back until it is whole.
class StreamDecoder {
 public:
  explicit StreamDecoder(Tokenizer tokenizer, bool special_tokens = true)
      : tokenizer_(std::move(tokenizer)), special_tokens_(special_tokens) {}

  // Returns the text that this token completes.
  std::string Add(int32_t id);
  // Returns U+FFFD if the last character was never completed, and otherwise nothing.
  std::string Finish();

 private:
  Tokenizer tokenizer_;
  bool special_tokens_;
  bool started_ = false;
  std::string held_back_;
};

}  // namespace lamina
