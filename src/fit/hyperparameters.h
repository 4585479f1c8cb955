#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "fit/calibration.h"

namespace lamina::fit {

// What all members of an ensemble must share.
struct Encoding {
  int bins = 0;
  double relevance_power = 0;
  int category_pairs = 0;
  int text_features = 0;
  bool log_link = false;  // The net gives the logarithm of each target that is never negative.

  bool operator==(const Encoding&) const = default;
};

inline constexpr int kDeepest = 4;

struct Network {
  int width = 0;
  int depth = 0;
  double gate_decay = 0;  // Of a learned factor for each feature. With 0 there is none.
  double input_dropout = 0;
  double dropout = 0;
  bool batch_norm = false;
  double rate = 0;
  double decay = 0;
  double epochs = 0;

  bool operator==(const Network&) const = default;
};

struct MemberSettings {
  Network network;
  // For each target, or none. With logits on one scale, an overconfident member outvotes no other.
  std::vector<double> temperatures{};
};

struct Hyperparameters {
  Encoding encoding;
  int64_t features = 0;  // About as many as the encoding gives a row.
  std::vector<MemberSettings> members{};
  std::vector<Calibration> calibrations{};  // Of their mean. One for each target, or none.
};

// The request's settings for the table, with that encoding.
TableProto TableFor(const FitRequest& request, const Encoding& encoding);

int64_t StepsOf(const Network& network, int64_t rows, int64_t batch);

// "16 bins, relevance power 1"
std::string Describe(const Encoding& encoding);
// "2 x 128, gate 1.2, dropout 0.1, 20 epochs"
std::string Describe(const Network& network);

}  // namespace lamina::fit
