#pragma once

#include <memory>
#include <span>
#include <vector>

#include "model/loaded_net.h"
#include "ops/decoding.h"

namespace lamina {

// Draws token after token from a net that scores the next token at each step of a row.
class Decoder {
 public:
  struct Options {
    TokenSampling sampling;
    int64_t vocabulary = 0;  // The ids that may be drawn. The net may score more.
    int64_t total = 0;       // The most tokens that there will be, with those that are given.
    int64_t context = 0;     // The most that a token is predicted from; 0 leaves it to the model.
  };

  // It uses a key-value cache if the net allows. Otherwise each token costs a whole row, and any
  // net will do that does not look ahead. `model` must last, and have no net yet.
  static std::unique_ptr<Decoder> For(LoadedNet& model, const Options& options);
  virtual ~Decoder() = default;

  // Returns at least one token that follows `tokens`, and at most `most`. From one call to the
  // next, `tokens` must grow by those that were returned.
  virtual std::vector<int32_t> Continue(std::span<const int32_t> tokens, int64_t most) = 0;
  virtual bool caches() const = 0;
};

}  // namespace lamina
