// Files past a limit are refused at once, in little memory. Below the limits, work grows in
// proportion.
#include <fmt/format.h>
#include <zlib.h>

#include <clocale>
#include <locale>

#include "data/array_file.h"
#include "support/fixtures.h"
#include "support/processor_time.h"

namespace lamina::test {
namespace {

using namespace std::string_literals;

std::string Repeated(const std::string& text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

std::string Little(uint64_t number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}
std::string Big(uint32_t number) {
  const std::string little = Little(number);
  return {little.rbegin() + 4, little.rend()};
}

class Limits : public FolderTest {
 protected:
  void SetUp() override { WriteBytes("toy.conf", ToyJobText()); }

  // Runs `lamina` on that many threads, and kills it once each has had that much processor time,
  // which a busy machine does not add to. The limit on the clock only ends a deadlock.
  static std::string Capped(int threads, int seconds) {
    return fmt::format("ulimit -t {}; OMP_NUM_THREADS={} timeout 300 lamina ", threads * seconds,
                       threads);
  }

  // With 500 MB of address space, of which the program and its libraries take nearly half.
  static std::string Refusal(const std::string& command) {
    const Outcome outcome = Shell("ulimit -v 500000; " + Capped(1, 5) + command + " --device cpu");
    EXPECT_EQ(outcome.status, 2) << outcome.err;
    return outcome.err;
  }
  static std::string OfJob(const std::string& text) {
    WriteBytes("big.conf", text);
    return Refusal("check big.conf");
  }
  static std::string OfData(const std::string& bytes, const std::string& type = "kArrayInput") {
    WriteBytes("big", bytes);
    return Refusal(
        "train toy.conf --set layer.data@train.store_conf.path=big --set layer.data.type=" + type +
        (type == "kArrayInput" ? "" : " --set layer.data.store_conf.label_path="));
  }
  static std::string OfWeights(const std::string& bytes) {
    WriteBytes("big", bytes);
    return Refusal("train toy.conf --set checkpoint_path=big");
  }
  static std::string OfImage(const std::string& bytes) {
    WriteBytes("images/a/big.png", bytes);
    return Refusal(
        "train toy.conf --set layer.data.type=kImageFolderInput --set "
        "layer.data.store_conf.path=images"
        " --set layer.data.store_conf.label_path= --set layer.data.store_conf.shape=3,8,8");
  }
};

TEST_F(Limits, OfJobs) {
  EXPECT_THAT(OfJob("neuralnet { layer { " + Repeated("[a.b] {", 1'000'000)),
              Mentions("big.conf:1:", "64 blocks inside"));
  EXPECT_THAT(OfJob("neuralnet {" + Repeated("layer{}", 5'000'000)), HasSubstr("1,000,000 blocks"));
  EXPECT_THAT(OfJob("gpu: [" + Repeated("0,", 20'000'000)), HasSubstr("words, numbers and signs"));
  fs::resize_file("big.conf", int64_t{1} << 36);
  EXPECT_THAT(Refusal("check big.conf"), HasSubstr("over 64.0 MB"));
  EXPECT_THAT(Refusal("train toy.conf --set layer.fc1.innerproduct_conf.num_output=2000000000"),
              Mentions("fc1", "available"));
  EXPECT_THAT(Refusal("train toy.conf --set layer.data.store_conf.shape=6" + Repeated(",1", 70)),
              HasSubstr("may have 64"));
}

TEST_F(Limits, OfArrays) {
  const std::string idx = "\0\0\x08\x02"s + Big(2'000'000'000) + Big(6);
  EXPECT_THAT(OfData(idx), Mentions("big", "12,000,000,012 bytes", "has 12"));
  EXPECT_THAT(OfData(Gzip(idx)), HasSubstr("cannot unpack to that"));
  EXPECT_THAT(OfData("\0\0\x08\xFF"s + Repeated(Big(1), 255) + "x"), HasSubstr("255 axes"));
  EXPECT_THAT(OfData("\0\0\x08\x03"s + Repeated(Big(UINT32_MAX), 3)), HasSubstr("2^48"));
  EXPECT_THAT(OfData(NpyHeader({{int64_t{1} << 40, 6}})), HasSubstr("cut short"));
  EXPECT_THAT(OfData("\x93NUMPY\2\0\xFF\xFF\xFF\xFF"s), HasSubstr("header is cut short, or over"));
  EXPECT_THAT(OfData(Gzip("\0\0\x08\x02"s + Big(50) + Big(6)) +
                     Repeated(Gzip(std::string(10'000'000, 'x')), 500)),
              HasSubstr("holds more than"));
}

TEST_F(Limits, OfRecordsAndTables) {
  EXPECT_THAT(OfData(Little(1) + "k" + Little(uint64_t{1} << 40), "kRecordInput"),
              HasSubstr("no kvfile"));
  EXPECT_THAT(OfData(Little(1) + "k" + Little(900'000'000), "kRecordInput"),
              HasSubstr("cut short"));
  WriteBytes("wide.csv", Repeated(Repeated("1,", 3'000'000) + "1\n", 2));
  EXPECT_THAT(Refusal("fit wide.csv --target 1"), HasSubstr("may have 100,000"));
  WriteBytes("bomb.csv", Repeated(Gzip(Repeated("1,2\n", 2'500'000)), 500));
  EXPECT_THAT(Refusal("fit bomb.csv --target 1"), HasSubstr("half of the free memory"));
}

TEST_F(Limits, OfWeights) {
  const auto file = [](const std::string& header) { return Little(header.size()) + header; };
  EXPECT_THAT(OfWeights(Little(uint64_t{1} << 40) + "{}"), HasSubstr("not a safetensors file"));
  EXPECT_THAT(OfWeights(Little(99'000'000) + "{}"), HasSubstr("cut short"));
  EXPECT_THAT(OfWeights(file("{\"a\":" + std::string(10'000'000, '['))),
              HasSubstr("nested too deeply"));
  EXPECT_THAT(OfWeights(file("{\"a\":[" + Repeated("0,", 30'000'000))),
              HasSubstr("8,000,000 values"));
  EXPECT_THAT(
      OfWeights(file(R"({"a":{"dtype":"U8","shape":[9000000000],"data_offsets":[0,9000000000]}})")),
      HasSubstr("do not hold tensor"));
  EXPECT_THAT(
      OfWeights(file(R"({"fc2.bias":{"dtype":"I8","shape":[3],"data_offsets":[0,3]}})") + "abc"),
      Mentions("fc2.bias", "I8"));
  EXPECT_THAT(OfWeights("\x18\x01" + Repeated("\x2A\0"s, 20'000'000)),
              HasSubstr("1,000,000 tensors"));
}

TEST_F(Limits, OfImages) {
  const auto chunk = [](const std::string& body) {
    return Big(body.size() - 4) + body +
           Big(crc32(0, reinterpret_cast<const Bytef*>(body.data()), body.size()));
  };
  const auto png = [&](uint32_t side) {
    return "\x89PNG\r\n\x1A\n" + chunk("IHDR" + Big(side) + Big(side) + "\x08\x02\0\0\0"s) +
           chunk("IDATxxxx");
  };
  EXPECT_THAT(OfImage(png(16'000)), Mentions("big.png", "16000x16000"));
  const auto jpeg = [](uint32_t side) {
    return "\xFF\xD8\xFF\xC2\0\x0B\x08"s + Big(side << 16 | side) +
           "\x01\x01\x11\0\xFF\xDA\0\x08\x01\x01\0\0\0\0"s;
  };
  EXPECT_THAT(OfImage(jpeg(16'000)), HasSubstr("its size cannot hold"));
  EXPECT_THAT(OfImage(jpeg(60'000)), HasSubstr("2^28 pixels"));
}

// Wherever the cap falls, the run ends well or says that memory is short.
TEST_F(Limits, OfTheHostsMemory) {
  int finished = 0;
  int refused = 0;
  for (int megabytes = 150; megabytes < 1100; megabytes += 25) {
    const Outcome outcome = Shell(
        fmt::format("ulimit -v {}000; {}train toy.conf --device cpu --threads 2"
                    " --set layer.fc1.innerproduct_conf.num_output=100000 --set checkpoint_freq=2"
                    " --set train_steps=3",
                    megabytes, Capped(2, 5)));
    ++(outcome.status == 0 ? finished : refused);
    if (outcome.status == 0) continue;
    ASSERT_THAT(outcome.err, Mentions("error:", "memory"))
        << megabytes << " MB: " << outcome.status;
  }
  EXPECT_GT(finished, 0);
  EXPECT_GT(refused, 0);
}

// With enough memory, five of these trials would run at once, and take more than the cap.
TEST_F(Limits, OfMemoryMakeASweepsWavesSmaller) {
  const std::string sweep =
      "sweep toy.conf --device cpu --threads 2 --seeds 10 --set train_steps=2"
      " --set layer.fc1.innerproduct_conf.num_output=300000 --workspace ";
  ASSERT_EQ(Shell(Capped(2, 30) + sweep + "free").status, 0);
  const Outcome outcome = Shell("ulimit -v 800000; " + Capped(2, 30) + sweep + "capped");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(ReadBytes("capped/sweep.csv"), ReadBytes("free/sweep.csv"));
}

// Ten times the layers take ten times the work, where a quadratic part would take a hundred.
TEST_F(Limits, ANetOfTenThousandLayersTrainsResumesAndPredictsInSeconds) {
  const auto seconds_for = [](int units) {
    WriteBytes("deep.conf", ToyJobText(R"(
      block { name: "unit" layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 6 } } layer { name: "norm" type: kLayerNorm } }
      layer { name: "a" block: "unit" repeat: )" +
                                       std::to_string(units) + R"( }
      layer { name: "loss" type: kSoftmaxLoss })"));
    std::map<std::string, double> seconds;
    for (const char* command :
         {"train deep.conf --set train_steps=0", "train deep.conf --set train_steps=0 --resume",
          "check deep.conf", "predict runs/toy/model.safetensors test_x.npy"}) {
      seconds[command] = ProcessorSecondsOf([&] {
        EXPECT_EQ(Shell(Capped(1, 10) + command + " --device cpu").status, 0) << command;
      });
    }
    return seconds;
  };
  const std::map<std::string, double> short_net = seconds_for(500);
  std::string measured;
  for (const auto& [command, seconds] : seconds_for(5000)) {
    EXPECT_LT(seconds, 40 * short_net.at(command)) << command;
    measured += fmt::format("{}: {:.2f} {:.2f}; ", command, short_net.at(command), seconds);
  }
  RecordProperty("seconds", measured);
}

using Variety = FolderTest;

// Turkish has a decimal comma, and I and i are no pair in it.
TEST_F(Variety, OfLocalesAndPathsChangesNothing) {
  std::string table = "ID,x,kind,y\n";
  for (int i = 0; i < 60; ++i)
    table += fmt::format("{},{},{},{}\n", i, i % 9 == 0 ? "MISSING" : fmt::format("{}.5", i % 7),
                         i % 2 == 0 ? "KIWI" : "kiwi", i % 3 * 1000.25);
  WriteBytes("mes données/été 1.csv", table);
  const auto run = [] {
    const TrainResult result = Train(
        Job::FromText(R"(train_steps: 1200 updater { type: kAdam learning_rate { base_lr: 0.025 } }
      cluster { workspace: "mes données/é s" }
      neuralnet { layer { name: "données" type: kTableInput store_conf { path: "mes données/été 1.csv" batchsize: 8 } table_conf { target: "y" } }
                  layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 1 } }
                  layer { name: "loss" type: kMSELoss } })",
                      "job"),
        {.device = "cpu"});
    return ReadBytes(result.model) + ReadBytes(result.workspace / "metrics.jsonl") +
           ReadBytes(result.workspace / "job.conf");
  };
  const std::string usual = run();
  ASSERT_EQ(Shell("localedef -i tr_TR -f ISO-8859-9 ./tr_TR").status, 0);
  setenv("LOCPATH", fs::current_path().c_str(), 1);
  const std::locale before = std::locale::global(std::locale("tr_TR"));
  EXPECT_STREQ(std::localeconv()->decimal_point, ",");
  EXPECT_TRUE(run() == usual);
  std::locale::global(before);
  unsetenv("LOCPATH");
}

}  // namespace
}  // namespace lamina::test
