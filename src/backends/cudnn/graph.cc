#include "backends/cudnn/graph.h"

#include <algorithm>
#include <functional>

namespace lamina::cuda {
namespace {

// The headers prefer a description of the device to a handle, but only the engines that are
// compiled at run time can do without one.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
constexpr auto kGraphHandle = CUDNN_ATTR_OPERATIONGRAPH_HANDLE;
constexpr auto kPlanHandle = CUDNN_ATTR_EXECUTION_PLAN_HANDLE;
#pragma GCC diagnostic pop

std::vector<Descriptor> RankedConfigs(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.Set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (!heuristic.TryFinalize()) return {};
  std::vector<Descriptor> configs;
  std::vector<cudnnBackendDescriptor_t> handles(
      heuristic.Get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr));
  if (handles.empty()) return {};
  for (auto& handle : handles)
    handle = configs.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).get();
  const int64_t found = heuristic.Get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                      std::ssize(handles), static_cast<void*>(handles.data()));
  configs.erase(configs.begin() + std::min(found, std::ssize(configs)), configs.end());
  return configs;
}

template <class Note>
std::vector<Note> NotesOf(const Descriptor& config, Descriptor::Name name,
                          cudnnBackendAttributeType_t type) {
  constexpr int64_t kMostNotes = 32;
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t handle = engine.get();
  config.Get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
             static_cast<void*>(&handle));
  std::vector<Note> notes(kMostNotes);
  notes.resize(engine.Get(name, type, kMostNotes, notes.data()));
  return notes;
}

std::vector<cudnnBackendNumericalNote_t> NumericalNotes(const Descriptor& config) {
  return NotesOf<cudnnBackendNumericalNote_t>(config, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                              CUDNN_TYPE_NUMERICAL_NOTE);
}

bool UsesTensorCores(const Descriptor& config) {
  return std::ranges::count(NumericalNotes(config), CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0;
}

bool IsExactEnough(const Descriptor& config, bool tensor_cores) {
  const auto notes = NumericalNotes(config);
  return std::none_of(notes.begin(), notes.end(), [&](cudnnBackendNumericalNote_t note) {
    const bool rounds = note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE ||
                        note == CUDNN_NUMERICAL_NOTE_FFT || note == CUDNN_NUMERICAL_NOTE_WINOGRAD;
    return note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC ||
           note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION || (rounds && !tensor_cores);
  });
}

bool IsCompiledAtRunTime(const Descriptor& config) {
  const auto notes = NotesOf<cudnnBackendBehaviorNote_t>(config, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                                         CUDNN_TYPE_BEHAVIOR_NOTE);
  return std::count(notes.begin(), notes.end(), CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
}

}  // namespace

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t made = nullptr;
  Check(cudnnBackendCreateDescriptor(type, &made), "cudnnBackendCreateDescriptor");
  handle_.reset(made, Destroyer<cudnnBackendDestroyDescriptor>());
}

Descriptor& Descriptor::SetAll(Name name, cudnnBackendAttributeType_t type, int64_t count,
                               const void* values) {
  const std::string doing = "cudnnBackendSetAttribute " + std::to_string(name);
  Check(cudnnBackendSetAttribute(get(), name, type, count, values), doing.c_str());
  return *this;
}

Descriptor& Descriptor::Set(Name name, const std::vector<int64_t>& numbers) {
  return SetAll(name, CUDNN_TYPE_INT64, std::ssize(numbers), numbers.data());
}

Descriptor& Descriptor::Set(Name name, const Descriptor& other) {
  return Set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, parts_.emplace_back(other).get());
}

Descriptor& Descriptor::Finalize() {
  Check(cudnnBackendFinalize(get()), "cudnnBackendFinalize");
  return *this;
}

// Besides NOT_SUPPORTED, cuDNN answers with BAD_PARAM for some shapes, and with an internal error
// where an engine does not compile.
bool Descriptor::TryFinalize() { return cudnnBackendFinalize(get()) == CUDNN_STATUS_SUCCESS; }

int64_t Descriptor::Get(Name name, cudnnBackendAttributeType_t type, int64_t most,
                        void* values) const {
  int64_t count = 0;
  Check(cudnnBackendGetAttribute(get(), name, type, most, &count, values),
        "cudnnBackendGetAttribute");
  return count;
}

Descriptor Tensor(int64_t id, cudnnDataType_t type, const Dims& dims, bool on_host) {
  const auto [n, c, h, w] = dims;
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
      .Set(CUDNN_ATTR_TENSOR_DIMENSIONS, {n, c, h, w})
      .Set(CUDNN_ATTR_TENSOR_STRIDES, {h * w * c, 1, w * c, c})
      .Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {16})
      .Set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, on_host)
      .Finalize();
}

std::optional<Engine> Engine::Find(Device& device, Descriptor operation, const Options& options) {
  const std::vector<Engine> first = Ranked(device, std::move(operation), options, 1);
  return first.empty() ? std::nullopt : std::optional(first[0]);
}

std::vector<Engine> Engine::Ranked(Device& device, Descriptor operation, const Options& options,
                                   size_t most) {
  cudnnHandle_t handle = CudnnOf(device);
  if (!operation.TryFinalize()) return {};
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.Set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation).Set(kGraphHandle, CUDNN_TYPE_HANDLE, handle);
  if (!graph.TryFinalize()) return {};

  std::vector<Engine> engines;
  for (const cudnnBackendHeurMode_t mode :
       {options.thorough ? CUDNN_HEUR_MODE_B : CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    std::vector<Descriptor> configs = RankedConfigs(graph, mode);
    if (options.prefers_tensor_cores) std::ranges::stable_partition(configs, UsesTensorCores);
    // Engines that are compiled at run time go last, since each takes up to a second to compile.
    std::stable_partition(configs.begin(), configs.end(), std::not_fn(IsCompiledAtRunTime));
    for (const Descriptor& config : configs) {
      if (!options.is_exact && !IsExactEnough(config, options.tensor_cores)) continue;
      if (IsCompiledAtRunTime(config) && !engines.empty()) break;
      Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.Set(kPlanHandle, CUDNN_TYPE_HANDLE, handle)
          .Set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
      if (!plan.TryFinalize()) continue;
      int64_t bytes = 0;
      plan.Get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &bytes);
      if (bytes <= options.most_bytes) engines.push_back(Engine(plan, bytes));
      if (engines.size() == most) break;
    }
    if (!engines.empty()) break;
  }
  return engines;
}

void Engine::Run(std::initializer_list<std::pair<int64_t, const void*>> tensors,
                 const Blob& workspace) const {
  std::vector<int64_t> ids;
  std::vector<const void*> pointers;
  for (const auto& [id, pointer] : tensors) {
    ids.push_back(id);
    pointers.push_back(pointer);
  }
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.Set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .SetAll(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, std::ssize(pointers),
              static_cast<const void*>(pointers.data()))
      .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace.raw())
      .Finalize();
  Check(cudnnBackendExecute(CudnnOf(workspace.device()), plan_.get(), pack.get()),
        "cudnnBackendExecute");
}

int64_t WorkspaceBytes(std::initializer_list<std::optional<Engine>> engines) {
  int64_t bytes = 1;
  for (const std::optional<Engine>& engine : engines)
    bytes = std::max(bytes, engine ? engine->workspace_bytes() : 0);
  return bytes;
}

int AddWorkspace(SetupContext& net, std::initializer_list<std::optional<Engine>> engines) {
  return net.AddScratch({{WorkspaceBytes(engines)}, DType::kUInt8});
}

}  // namespace lamina::cuda
