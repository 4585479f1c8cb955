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
           "--seed 7";
  }

  void Declare(Arguments& arguments) override {
    arguments.Required("MODEL", model_, "A model or a checkpoint that was trained on a kTextInput");
    arguments.Optional("--prompt", "TEXT", prompt_, "The text to go on from");
    arguments.Optional("--length", "N", length_, "Characters to add; the default is 500");
    arguments.Optional("--temperature", "T", temperature_,
                       "Below 1 is tamer, and 0 takes the likeliest; the default is 1");
    arguments.Optional("--seed", "N", seed_, "Another seed gives another text; the default is 0");
    flags_.Declare(arguments);
  }

  int Run() override {
    flags_.Apply();
    constexpr uint64_t kAny = std::numeric_limits<uint64_t>::max();
    const uint64_t length = WholeNumber("--length", length_, 0, kAny);
    const std::string device = flags_.OpenedDevice();
    TextSampler sampler(model_, {device, "", flags_.overrides}, Temperature(),
                        WholeNumber("--seed", seed_, 0, kAny));
    sampler.Read(prompt_);
    std::string text;
    const auto add = [&](const std::string& more) {
      flags_.json ? void(text += more) : Print(more);
    };
    add(prompt_);
    for (uint64_t i = 0; i < length; ++i) add(sampler.Next());
    flags_.json ? PrintJson({{"text", text}, {"device", device}}) : Print("\n");
    return 0;
  }

 private:
  double Temperature() const {
    double value = -1;
    const char* end = temperature_.data() + temperature_.size();
    if (std::from_chars(temperature_.data(), end, value).ptr != end || value < 0 ||
        !std::isfinite(value)) {
      Fail("--temperature is \"{}\", and must be a number that is 0 or more", temperature_);
    }
    return value;
  }

  RunFlags flags_;
  std::string model_, prompt_;
  std::string length_ = "500";
  std::string temperature_ = "1";
  std::string seed_ = "0";
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<GenerateCommand>("generate", {.summary = "Sample text from a model"});
}

}  // namespace lamina::cli
