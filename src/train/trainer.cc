#include "lamina/trainer.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "base/fail.h"
#include "base/log.h"
#include "base/log_redirect.h"
#include "base/text.h"
#include "model/inheritance.h"
#include "model/load_weights.h"
#include "model/merge_lora.h"
#include "runtime/finite.h"
#include "train/progress_listener.h"
#include "train/trainer_setup.h"

namespace lamina {
namespace {

const Param& ParamNamed(const ParamStore& params, const std::string& name) {
  std::vector<std::string> known;
  for (const Param& param : params.params()) {
    if (param.name == name) return param;
    known.push_back(param.name);
  }
  Fail("the job has no param \"{}\"{}", name, Suggest(name, known));
}

// Returns `values` on the CPU, in the param's storage type. Throws Error if they do not suit it.
Blob ValuesFor(const Param& param, const Blob& values) {
  return At(fmt::format("{}: param \"{}\"", param.place, param.name), [&] {
    if (values.shape() != param.shape) {
      Fail("its shape is {}, and the values given for it have the shape {}", param.shape.ToString(),
           values.shape().ToString());
    }
    if (!IsFloating(values.dtype()))
      Fail("it needs floating-point values, and was given {}", NameOf(values.dtype()));
    Blob converted = values.To(Cpu()).As(param.dtype);
    if (const std::optional<int64_t> index = FirstNonFinite(converted))
      Fail("the value at index {} is not finite in {}", *index, NameOf(param.dtype));
    return converted;
  });
}

}  // namespace

class Trainer::Impl {
 public:
  Impl(Job job, const TrainerOptions& options, TrainerSetup setup) {
    if (options.log) {
      sink_.write = [log = options.log](bool warning, const std::string& line) {
        log(warning ? LogLevel::kWarning : LogLevel::kInfo, line);
      };
    }
    const LogRedirect redirect = RedirectLog();
    InheritFromWeights(job);
    planned_.emplace(
        job, PlanRequest{.device = options.device,
                         .data = std::move(setup.data),
                         .named_data = options.data,
                         .ranks = setup.ranks,
                         .fingerprints = setup.ranks->several() || !setup.listeners.empty()});
    setup.listeners.push_back(std::make_unique<ProgressListener>(options));
    for (const auto& listener : setup.listeners) listener->OnPlanned(*planned_);
    planned_->ReadData();
    planned_->Allocate();
    loop_.emplace(*planned_, std::move(setup.listeners), options.stop);
  }

  TrainingLoop& loop() { return *loop_; }
  const ParamStore& params() const { return planned_->params(); }
  const ParamUpdater& updater() const { return planned_->updater(); }
  StateBuffer StateNamed(const std::string& name) const {
    std::vector<std::string> known;
    for (const StateBuffer& buffer : updater().states()) {
      if (buffer.name == name) return buffer;
      known.push_back(buffer.name);
    }
    Fail("{}: the updater has no state \"{}\"{}", planned_->job().Where("updater"), name,
         Suggest(name, known));
  }
  LogRedirect RedirectLog() { return LogRedirect(sink_.write ? &sink_ : nullptr); }

  void RequireReady(const char* method) const {
    if (status_ == Status::kTraining)
      Fail("Trainer::{} cannot be called from one of the trainer's own callbacks", method);
    if (status_ == Status::kFailed)
      Fail("Trainer::{} cannot be called after training has failed; make a new Trainer", method);
  }

  // Whatever `work` throws may leave a step half done, so nothing can follow it.
  void Train(const char* method, const std::function<void()>& work) {
    RequireReady(method);
    const LogRedirect redirect = RedirectLog();
    status_ = Status::kTraining;
    try {
      work();
    } catch (...) {
      status_ = Status::kFailed;
      throw;
    }
    status_ = Status::kReady;
    ShowStatus("");  // The caller may print before it trains again.
  }

 private:
  enum class Status { kReady, kTraining, kFailed };

  LogSink sink_;
  std::optional<PlannedJob> planned_;
  std::optional<TrainingLoop> loop_;
  Status status_ = Status::kReady;
};

Trainer::Trainer(const Job& job, const TrainerOptions& options)
    : Trainer(job, options, TrainerSetup()) {}
Trainer::Trainer(const Job& job, const TrainerOptions& options, TrainerSetup&& setup)
    : impl_(std::make_unique<Impl>(job, options, std::move(setup))) {}
Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

int64_t Trainer::Step(int64_t count) {
  if (count < 0) Fail("Trainer::Step was asked for {} steps, and needs 0 or more", count);
  int64_t taken = 0;
  impl_->Train("Step", [&] { taken = impl_->loop().Step(count); });
  return taken;
}

TrainResult Trainer::Run() {
  impl_->Train("Run", [&] { impl_->loop().Run(); });
  return impl_->loop().result();
}

int64_t Trainer::step() const { return impl_->loop().step(); }
int64_t Trainer::total_steps() const { return impl_->loop().planned().total_steps(); }
bool Trainer::finished() const { return impl_->loop().finished(); }

Scores Trainer::Evaluate(Phase phase) {
  if (phase == Phase::kTrain) {
    Fail(
        "Trainer::Evaluate takes the validation or the test phase; training_scores gives the "
        "scores of the training batches");
  }
  const LogRedirect redirect = impl_->RedirectLog();
  return impl_->loop().Evaluate(phase);
}

Scores Trainer::training_scores() const { return impl_->loop().TrainingScores(); }

Trainer::Blobs Trainer::params() const {
  return impl_->params().Named(impl_->params().values().To(Cpu()));
}

Blob Trainer::param(const std::string& name) const {
  return impl_->params().Value(ParamNamed(impl_->params(), name)).To(Cpu());
}

void Trainer::SetParams(const Blobs& values) {
  impl_->RequireReady("SetParams");
  const ParamStore& store = impl_->params();
  std::vector<std::pair<const Param*, Blob>> checked;
  for (const auto& [name, blob] : values) {
    const Param& param = ParamNamed(store, name);
    checked.emplace_back(&param, ValuesFor(param, blob));
  }
  for (const auto& [param, blob] : checked) store.Value(*param).CopyFrom(blob);
  store.RefreshHalfCopy();
  impl_->loop().NoteChangedParams();
}

std::vector<std::string> Trainer::state_names() const {
  std::vector<std::string> names;
  for (const StateBuffer& buffer : impl_->updater().states()) names.push_back(buffer.name);
  return names;
}

Trainer::Blobs Trainer::state(const std::string& name) const {
  StateBuffer buffer = impl_->StateNamed(name);
  buffer.blob = buffer.blob.To(Cpu());
  return buffer.Parts(impl_->params());
}

void Trainer::SetState(const std::map<std::string, Blobs>& buffers, int64_t updates) {
  impl_->RequireReady("SetState");
  if (updates < 0) Fail("Trainer::SetState was given {} updates, and needs 0 or more", updates);
  std::vector<std::pair<Blob, Blob>> checked;  // Where to, and what.
  for (const auto& [name, values] : buffers) {
    const Blobs parts = impl_->StateNamed(name).Parts(impl_->params());
    for (const auto& [param_name, blob] : values) {
      Param param = ParamNamed(impl_->params(), param_name);
      if (!parts.contains(param_name))
        Fail("{}: param \"{}\" has no state \"{}\"", param.place, param_name, name);
      param.dtype = parts.at(param_name).dtype();
      checked.emplace_back(parts.at(param_name), ValuesFor(param, blob));
    }
  }
  for (const auto& [part, blob] : checked) part.CopyFrom(blob);
  impl_->loop().worker().set_first_step(step() - updates);
  impl_->loop().NoteChangedParams();
}

void Trainer::ScaleLearningRate(double factor) {
  impl_->RequireReady("ScaleLearningRate");
  if (!std::isfinite(factor) || factor < 0)
    Fail("the learning rate's factor is {}, and must be a finite number of 0 or more", factor);
  impl_->loop().worker().set_rate_factor(factor);
  impl_->loop().NoteChangedParams();
}

void Trainer::SaveModel(const std::filesystem::path& path) const {
  TrainingLoop& loop = impl_->loop();
  WriteModel(path, MergedIfAsked({loop.model_job(), loop.result().best_step.value_or(loop.step()),
                                  loop.ModelParams()}));
}

}  // namespace lamina
