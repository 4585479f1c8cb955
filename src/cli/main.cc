// Finds the command, and turns what it throws into an exit status.
#include <fcntl.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <map>
#include <new>
#include <system_error>

#include "base/fail.h"
#include "base/log.h"
#include "base/log_redirect.h"
#include "base/text.h"
#include "cli/advice.h"
#include "cli/command.h"
#include "cli/flags.h"
#include "cli/signals.h"
#include "cli/singa.h"
#include "cli/version.h"
#include "runtime/launcher_link.h"

namespace lamina::cli {
namespace {

constexpr int kRunFailed = 1;
constexpr int kBadInput = 2;

class ParsedArguments : public Arguments {
 public:
  explicit ParsedArguments(CLI::App& app) : app_(&app) {}

  void Required(const std::string& name, std::string& value, const std::string& help) override {
    app_->add_option(name, value, help)->required()->type_name("");
  }
  void Required(const std::string& name, std::vector<std::string>& values,
                const std::string& help) override {
    app_->add_option(name, values, help)->required()->type_name("");
  }
  void Optional(const std::string& name, const std::string& placeholder, std::string& value,
                const std::string& help) override {
    app_->add_option(name, value, help)
        ->type_name(placeholder)
        ->multi_option_policy(name.starts_with('-') ? CLI::MultiOptionPolicy::TakeLast
                                                    : CLI::MultiOptionPolicy::Throw)
        ->check([](const std::string& text) { return text.empty() ? "it is empty" : ""; });
  }
  void Repeated(const std::string& name, const std::string& placeholder,
                std::vector<std::string>& values, const std::string& help) override {
    app_->add_option(name, values, help)
        ->type_name(placeholder)
        ->allow_extra_args(!name.starts_with('-'));
  }
  void Flag(const std::string& name, bool& value, const std::string& help) override {
    app_->add_flag(name, value, help);
  }

 private:
  CLI::App* app_;
};

// Prints the examples as they are written. Current CLI11 would wrap them as a paragraph.
class HelpFormatter : public CLI::Formatter {
 public:
  std::string make_footer(const CLI::App*) const override { return ""; }
  std::string make_help(const CLI::App* app, std::string name,
                        CLI::AppFormatMode mode) const override {
    std::string help = CLI::Formatter::make_help(app, std::move(name), mode);
    if (mode == CLI::AppFormatMode::Sub) return help;
    help.erase(help.find_last_not_of('\n') + 1);
    return help + "\n\n" + app->get_footer() + '\n';
  }
};

std::vector<std::string> FlagsOf(const CLI::App& command) {
  std::vector<std::string> flags;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
  }
  return flags;
}

// Other trainers' --resume takes a file.
std::string ResumeHint(const std::vector<std::string>& words) {
  const auto is_resume = [](const std::string& word) {
    return word == "--resume" || word.starts_with("--resume=");
  };
  if (std::ranges::none_of(words, is_resume)) return "";
  return ". --resume takes no file: it goes on from the workspace's newest checkpoint. To start "
         "from the weights of a model or a checkpoint, use --set checkpoint_path=FILE in its place";
}

// Of a flag that takes one value, the last counts, so that a script's own flags can be overridden.
void WarnOfRepeatedFlags(const CLI::App& command) {
  for (const CLI::Option* option : command.get_options()) {
    const bool takes_one = option->get_items_expected_max() == 1 &&
                           option->get_multi_option_policy() == CLI::MultiOptionPolicy::TakeLast;
    if (takes_one) WarnOfIgnoredValues(option->get_name(), option->results());
  }
}

// CLI11 would only list the words that it could not place.
void RefuseLeftovers(const CLI::App& command, const std::vector<std::string>& words) {
  const std::vector<std::string> leftovers = command.remaining();
  if (leftovers.empty()) return;
  const std::string word = leftovers[0].substr(0, leftovers[0].find('='));
  const std::vector<std::string> flags = FlagsOf(command);
  if (word.starts_with('-'))
    Fail("{} has no flag {}{}", command.get_name(), word, Suggest(word, flags));
  Fail("{} does not take the argument \"{}\"; see lamina {} --help{}", command.get_name(),
       leftovers[0], command.get_name(),
       std::ranges::count(flags, "--resume") > 0 ? ResumeHint(words) : "");
}

int Run(const std::vector<std::string>& words) {
  CLI::App app("Lamina trains neural nets from job files.", "lamina");
  app.formatter(std::make_shared<HelpFormatter>());
  app.footer(
      "Examples:\n"
      "  lamina fit sales.csv --target churned\n"
      "  lamina train conf/mlp.conf\n"
      "  lamina predict runs/mlp/model.safetensors images.npy -o predictions.csv\n"
      "  lamina train --help");
  app.set_version_flag("--version", VersionText, "Print the version, and the libraries found");
  app.require_subcommand(0, 1);

  Registry registry;
  RegisterLinked(registry);
  const std::vector<std::string> names = registry.Names<Command>();
  std::map<std::string, std::unique_ptr<Command>> commands;
  for (const std::string& name : names) {
    Command& command = *(commands[name] = registry.Create<Command>(name));
    CLI::App& parser = *app.add_subcommand(name, registry.Find<Command>(name)->about.summary);
    parser.group("Commands")->allow_extras()->footer("Examples:\n" + command.Examples());
    ParsedArguments arguments(parser);
    command.Declare(arguments);
  }
  const std::string first = words.empty() ? "" : words[0];
  if (!words.empty() && !first.starts_with('-') && !commands.contains(first))
    Fail("unknown command \"{}\"{}", first, Suggest(first, names));
  try {
    app.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::Success& success) {
    return app.exit(success);
  } catch (const CLI::ParseError& error) {
    Fail("{}; see lamina {}--help{}", error.what(), commands.contains(first) ? first + " " : "",
         dynamic_cast<const CLI::ConversionError*>(&error) != nullptr ? ResumeHint(words) : "");
  }
  if (app.get_subcommands().empty()) {
    LogLine(false, app.help());
    return kBadInput;
  }
  const CLI::App& chosen = *app.get_subcommands().front();
  RefuseLeftovers(chosen, words);
  // A rank that Lamina launched would repeat its launcher.
  if (std::getenv(kRankEventsVariable) == nullptr) WarnOfRepeatedFlags(chosen);
  RewordLog([flags = FlagsOf(chosen)](const std::string& line) {
    return WithFieldsForMissingFlags(line, flags);
  });
  return commands[chosen.get_name()]->Run();
}

// If a standard stream is closed, the next file to be opened would take its descriptor and receive
// what is printed.
void FillClosedStreams() {
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

// As in `lamina predict ... | head`. A command that trains reports it, since its scores are lost.
bool ReaderHasLeft(const Failure& failure) {
  return !StopsOnSignals() && failure.message.ends_with(std::generic_category().message(EPIPE));
}

}  // namespace

Failure FailureOf(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return {"out of memory", kRunFailed};
  const bool bad_input = dynamic_cast<const Error*>(&error) != nullptr &&
                         dynamic_cast<const RunError*>(&error) == nullptr;
  return {error.what(), bad_input ? kBadInput : kRunFailed};
}

}  // namespace lamina::cli

int main(int argc, char** argv) {
  using namespace lamina::cli;
  FillClosedStreams();
  // Both signals would end the process. When they are ignored, the write fails with an error
  // message.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  CleanUpOnSignals();
  try {
    return Run(FromSingasForm({argv + std::min(argc, 1), argv + argc}));
  } catch (const std::exception& error) {
    const Failure failure = FailureOf(error);
    if (ReaderHasLeft(failure)) return 128 + SIGPIPE;
    lamina::Note("error: {}", failure.message);
    return failure.status;
  }
}
