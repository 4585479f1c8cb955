// Small jobs and files in SINGA's forms.
#pragma once

#include <fmt/format.h>

#include <regex>

#include "base/text.h"
#include "interop/singa/kv_file.h"
#include "support/fixtures.h"

namespace lamina::test {

// Records of bytes, in which the label says which pixels are bright.
inline void WriteRecords(const fs::path& path, int rows, const Shape& shape, int classes = 3) {
  std::string bytes;
  for (int row = 0; row < rows; ++row) {
    const Random random = Random(StableHash(path.filename().string())).Fork(row);
    const int label = static_cast<int>(random.Bits(0) % classes);
    std::vector<uint8_t> pixels(shape.size());
    for (int64_t i = 0; i < shape.size(); ++i) {
      pixels[i] = random.Bits(i + 1) % 50 + (i * classes / shape.size() == label ? 200 : 0);
    }
    bytes += KvTuple(std::to_string(row), {Blob::From(shape, pixels), label});
  }
  fs::create_directories(fs::absolute(path).parent_path());
  WriteBytes(path, bytes);
}

// Writes 30 training and 20 test records of [2, 6, 6], and returns a job of 20 steps that reads
// them.
inline std::string SingaJob(const std::string& layers, const std::string& algorithm = "kBP") {
  WriteRecords("train.bin", 30, {2, 6, 6});
  WriteRecords("test.bin", 20, {2, 6, 6});
  constexpr const char* kRest = "batchsize: 8 shape: 2 shape: 6 shape: 6 std_value: 255";
  return fmt::format(R"(train_steps: 20 test_steps: 2 test_freq: 10 disp_freq: 10 precision: kFP32
train_one_batch {{ alg: {0} }} cluster {{ workspace: "out" }}
updater {{ type: kSGD momentum: 0.5 learning_rate {{ type: kFixed base_lr: 0.1 }} }}
neuralnet {{
  layer {{ name: "data" type: kRecordInput include: kTrain store_conf {{ backend: "kvfile" path: "train.bin" {1} }} }}
  layer {{ name: "data" type: kRecordInput include: kTest store_conf {{ backend: "kvfile" path: "test.bin" {1} }} }}
  {2} }})",
                     algorithm, kRest, layers);
}

inline constexpr const char* kClassifier = R"(
  layer { name: "ip" type: kInnerProduct srclayers: "data" innerproduct_conf { num_output: 3 }
          param { name: "w" init { type: kUniformSqrtFanIn } } param { name: "b" } }
  layer { name: "loss" type: kSoftmaxLoss srclayers: "ip" srclayers: "data" })";

inline constexpr const char* kRbm = R"(
  layer { name: "vis" type: kRBMVis srclayers: "data" srclayers: "hid" rbm_conf { hdim: 9 }
          param { name: "w" init { type: kGaussian std: 0.1 } } param { name: "a" init { type: kConstant value: 0 } } }
  layer { name: "hid" type: kRBMHid srclayers: "vis" rbm_conf { hdim: 9 }
          param { name: "w_" share_from: "w" } param { name: "b" init { type: kConstant value: 0 } } })";

// The numbers that follow a pattern in a log.
inline std::vector<double> NumbersAfter(const std::string& pattern, const std::string& log) {
  const std::regex number(pattern + R"((\d+\.\d{6})\b)");
  std::vector<double> numbers;
  for (std::sregex_iterator match(log.begin(), log.end(), number), end; match != end; ++match) {
    numbers.push_back(std::stod((*match)[1]));
  }
  return numbers;
}

class SingaTest : public DeviceTest {
 protected:
  // `lamina -conf`, which must succeed.
  Outcome Singa(const std::string& arguments) const {
    Outcome outcome = Lamina("-conf " + arguments);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome;
  }
  Outcome Run(const std::string& job, const std::string& flags = "") const {
    WriteBytes("job.conf", job);
    return Singa("job.conf " + flags);
  }
  std::string Refusal(const std::string& job, const std::string& flags = "") const {
    WriteBytes("job.conf", job);
    const Outcome outcome = Lamina("-conf job.conf " + flags);
    EXPECT_EQ(outcome.status, 2) << outcome.err;
    return outcome.err;
  }
};

}  // namespace lamina::test
