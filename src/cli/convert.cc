#include "data/convert.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "base/fail.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/flags.h"

namespace lamina::cli {
namespace {

class ConvertCommand : public Command {
 public:
  std::string Examples() const override {
    return "  lamina convert train-images-idx3-ubyte.gz --labels train-labels-idx1-ubyte.gz -o "
           "train_data.bin\n"
           "  lamina convert cifar/data_batch_*.bin -o train_data.bin --mean image_mean.bin\n"
           "  lamina convert photos/ --shape 3,256,256 -o train_record.bin";
  }

  void Declare(Arguments& arguments) override {
    arguments.Required("INPUT", asked_.inputs,
                       "IDX, .npy or CIFAR files, or folders or lists of images");
    arguments.Optional("-o,--output", "OUT", asked_.output, "The kvfile to write");
    arguments.Repeated("--labels", "FILE", asked_.labels, "The labels of an IDX or .npy input");
    arguments.Optional("--mean", "FILE", asked_.mean, "Also write the mean row, for mean_file");
    arguments.Optional("--shape", "C,H,W", shape_, "Of a row; images are scaled and cut to it");
    arguments.Flag("--shuffle", asked_.shuffle,
                   "Write the rows in a random order, as images always are");
    arguments.Optional("--seed", "N", seed_, "Decides that order");
    arguments.Flag("--json", json_, "Print the result as one JSON object");
  }

  int Run() override {
    if (asked_.output.empty()) Fail("convert needs -o OUT");
    if (asked_.output == asked_.mean) Fail("-o and --mean name one file");
    for (const auto& read : {asked_.inputs, asked_.labels}) {
      for (const std::string& path : read) {
        std::error_code missing;
        const auto is_it = [&](const std::string& written) {
          return std::filesystem::equivalent(path, written, missing);
        };
        if (is_it(asked_.output) || is_it(asked_.mean)) Fail("it would overwrite {}", path);
      }
    }
    std::istringstream extents(shape_);
    for (std::string extent; std::getline(extents, extent, ',');)
      asked_.shape.push_back(WholeNumber("--shape", extent, 1, INT32_MAX));
    asked_.seed = WholeNumber("--seed", seed_, 0, UINT64_MAX);
    const auto [rows, shape, classes] = ConvertToKvFile(asked_);
    if (json_) {
      PrintJson(
          {{"rows", rows}, {"shape", shape}, {"classes", classes}, {"output", asked_.output}});
      return 0;
    }
    Print(fmt::format("{}: {} of {}\n", asked_.output, Plural(rows, "record"), shape));
    for (size_t label = 0; label < classes.size(); ++label)
      Print(fmt::format("{} {}\n", label, classes[label]));
    return 0;
  }

 private:
  Conversion asked_;
  std::string shape_;
  std::string seed_ = "0";
  bool json_ = false;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<ConvertCommand>("convert", {.summary = "Write data as one of SINGA's kvfiles"});
}

}  // namespace lamina::cli
