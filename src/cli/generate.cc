#include <charconv>
#include <cmath>
#include <limits>

#include <nlohmann/json.hpp>
#include "base/fail.h"
#include "cli/command.h"
#include "cli/flags.h"
#include "model/text_sampler.h"

namespace lamina::cli {
namespace {

class GenerateCommand : public Command {
 public:
  std::string Examples() const override {
    return "  lamina generate runs/char_gru/model.safetensors --prompt \"ROMEO:\"\n"
           "  lamina generate runs/char_gru/model.safetensors --length 2000 --temperature 0.6 "
           "--seed 7\n"
           "  lamina generate gpt2/model.safetensors --prompt \"Once\" --length 50 --top-p 0.9";
  }

  void Declare(Arguments& arguments) override {
    arguments.Required("MODEL", model_, "A model or a checkpoint that was trained on a kTextInput");
    arguments.Optional("--prompt", "TEXT", prompt_, "The text to go on from");
    arguments.Optional("--length", "N", length_,
                       "The most characters or tokens to add; the default is 500");
    arguments.Optional("--temperature", "T", temperature_,
                       "Below 1 is tamer, and 0 takes the likeliest; the default is 1");
    arguments.Optional("--top-k", "K", top_k_, "Draw only from the K likeliest");
    arguments.Optional("--top-p", "P", top_p_,
                       "Draw only from the likeliest that have this much probability");
    arguments.Optional("--context", "N", context_,
                       "Predict each from at most N before it; the default is the model's");
    arguments.Optional("--seed", "N", seed_, "Another seed gives another text; the default is 0");
    flags_.Declare(arguments);
  }

  int Run() override {
    flags_.Apply();
    constexpr uint64_t kAny = std::numeric_limits<uint64_t>::max();
    constexpr uint64_t kLongest = INT64_MAX;
    const auto count = [](const char* flag, const std::string& text, uint64_t most) {
      return static_cast<int64_t>(WholeNumber(flag, text, 0, most));
    };
    const TextRequest request{
        prompt_,
        static_cast<int64_t>(std::min(WholeNumber("--length", length_, 0, kAny), kLongest)),
        {Number("--temperature", temperature_, 0, std::numeric_limits<double>::max(), "0 or more"),
         count("--top-k", top_k_, INT32_MAX),
         Number("--top-p", top_p_, std::numeric_limits<double>::min(), 1, "above 0, and at most 1"),
         Random(WholeNumber("--seed", seed_, 0, kAny))},
        count("--context", context_, INT32_MAX)};
    const std::string device = flags_.OpenedDevice();
    std::string text;
    const SampledText sampled = SampleText(
        model_, {device, "", flags_.overrides}, request,
        [&](const std::string& more) { flags_.json ? void(text += more) : Print(more); });
    flags_.json ? PrintJson({{"text", text},
                             {"tokens", sampled.tokens},
                             {"seconds", sampled.seconds},
                             {"device", device}})
                : Print("\n");
    return 0;
  }

 private:
  static double Number(const char* flag, const std::string& text, double least, double most,
                       const char* range) {
    double value = -1;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data(), end, value).ptr != end || std::isnan(value) || value < least ||
        value > most)
      Fail("{} is \"{}\", and must be a number that is {}", flag, text, range);
    return value;
  }

  RunFlags flags_;
  std::string model_, prompt_;
  std::string length_ = "500";
  std::string temperature_ = "1";
  std::string seed_ = "0";
  std::string top_k_ = "0";
  std::string top_p_ = "1";
  std::string context_ = "0";
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<GenerateCommand>("generate", {.summary = "Sample text from a model"});
}

}  // namespace lamina::cli
