#include "model/input_files.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <cmath>

#include "base/fail.h"
#include "base/log.h"
#include "base/parallel.h"
#include "data/array_file.h"
#include "data/axis_order.h"
#include "data/cifar.h"
#include "data/feed.h"
#include "data/image/faults.h"
#include "data/image/listing.h"
#include "data/number_lines.h"
#include "data/sniff.h"
#include "model/named_files.h"
#include "model/text_rows.h"
#include "runtime/dispatch.h"

namespace lamina {
namespace {

// A model that was not trained on lines of numbers takes them as they are usually saved.
std::string SeparatorsFor(const LayerProto& input) {
  const StoreProto& store = input.store_conf();
  return input.type() == kCSVInput || store.has_separator() ? store.separator() : ", \t";
}

// The features of a kvfile or of lines of numbers, which may or may not have labels.
Blob ReadSingasFile(const std::string& path, LayerProto conf, const Shape& row) {
  StoreProto& store = *conf.mutable_store_conf();
  store.set_path(path);
  store.set_stream(false);
  store.clear_label_path();
  store.clear_integers();
  store.set_has_label(conf.type() == kCSVInput &&
                      std::ssize(NumberLines(path, store.separator()).Read(0)) > row.size());
  return Feed({conf, 0, LayerType_Name(conf.type()), Role::kInput, "predict"}, {}).Load().features;
}

Blob ReadRows(const std::string& path, LayerProto input, const Shape& row, DType real) {
  const InputKind kind = SniffInput(path);
  if (kind == InputKind::kText && input.type() == kTextInput)
    Fail("{}: predict takes a text model's ids as an array; see lamina generate", path);
  if (kind == InputKind::kKvFile) input.set_type(kRecordInput);
  if (kind == InputKind::kText) {
    input.mutable_store_conf()->set_separator(SeparatorsFor(input));
    input.set_type(kCSVInput);
  }
  if (kind == InputKind::kKvFile || kind == InputKind::kText)
    return ReadSingasFile(path, input, row);
  if (!CifarFiles::Matches(path)) {
    ArrayFile file(path);
    if (WantsChannelsFirst(file.shape(), input)) {  // The file is one image.
      file.MoveChannelsFirst();
    } else {
      file.ArrangeFor(input);
    }
    return file.Read(file.holds_bytes() ? DType::kUInt8 : real);
  }
  const CifarFiles files(path);
  Blob rows(files.shape(), DType::kUInt8);
  for (int64_t i = 0; i < rows.shape()[0]; ++i) files.ReadRow(i, rows.Rows(i, 1).raw());
  return rows;
}

// Returns false if the file is not of a kind that gives its rows one by one, or is not worth it.
bool PredictInParts(ModelRunner& model, const std::string& path, const PredictionSink& sink) {
  constexpr int64_t kBytesAtOnce = 8 << 20;
  const InputKind kind = SniffInput(path);
  std::error_code ignored;
  if (model.inputs().size() > 1 || model.table() != nullptr ||
      model.inputs()[0].dtype != model.dtype() ||
      std::filesystem::file_size(path, ignored) < kBytesAtOnce)
    return false;
  const Shape& row = model.inputs()[0].row;
  const int64_t most = std::max<int64_t>(kBytesAtOnce / SizeOf(model.dtype()) / row.size(), 1);
  const auto run = [&](int64_t rows, const std::function<void(int64_t, void*)>& read) {
    const Blob batch(row.Batched(std::min(most, rows)), model.dtype());
    for (int64_t first = 0; first < rows; first += most) {
      const int64_t count = std::min(most, rows - first);
      ParallelEach(count, row.size(), [&](int64_t i) { read(first + i, batch.Rows(i, 1).raw()); });
      sink(model.RunAll({batch.Rows(0, count)}, first), {});
    }
    return true;
  };
  if (kind == InputKind::kText) {
    const NumberLines lines(path, SeparatorsFor(model.plan().spec.Inputs()[0]->conf));
    const auto width = static_cast<size_t>(row.size());
    return lines.Read(0).size() == width && run(lines.size(), [&](int64_t i, void* into) {
             const std::vector<double> numbers = lines.Read(i);
             if (numbers.size() != width)
               Fail("{}: it has {} numbers, and the model takes {}", lines.PlaceOf(i),
                    numbers.size(), width);
             DispatchFullPrecision(model.dtype(), [&]<class T>() {
               std::ranges::copy(numbers, static_cast<T*>(into));
             });
           });
  }
  if (kind != InputKind::kOther || CifarFiles::Matches(path)) return false;
  const LayerProto& input = model.plan().spec.Inputs()[0]->conf;
  ArrayFile file(path);
  file.ArrangeFor(input);
  CheckAxisOrder(file.shape().Row(), input, path);
  return !file.WhyNotByRows() && file.shape().row_size() == row.size() &&
         run(file.shape()[0], [&](int64_t i, void* into) { file.ReadRow(i, model.dtype(), into); });
}

// A pipe's bytes in a file that has no name, since the readers of arrays and images seek.
FileDescriptor Spool(int pipe) {
  const std::string folder = std::filesystem::temp_directory_path();
  std::string name = folder + "/lamina-XXXXXX";
  FileDescriptor file(mkstemp(name.data()));
  if (!file.valid()) FailRun("cannot keep standard input in {}: {}", folder, SystemMessage());
  unlink(name.c_str());
  std::string piece(1 << 20, '\0');
  for (ssize_t got = 0; (got = read(pipe, piece.data(), piece.size())) != 0;) {
    if (got < 0 && errno != EINTR) Fail("cannot read standard input: {}", SystemMessage());
    WriteAll(file.get(), std::string_view(piece).substr(0, std::max<ssize_t>(got, 0)), folder);
  }
  return file;
}

// A batch at a time, so that the images need not fit in memory. One that is skipped gets a row of
// NaN.
std::vector<Blob> PredictImages(ModelRunner& model, const LayerProto& input,
                                const std::vector<std::string>& images) {
  const ImageFit fit =
      At("the model cannot take images", [&] { return FitOf(input, model.inputs()[0].row); });
  const int64_t count = std::ssize(images);
  const Blob batch(fit.shape.Batched(std::min<int64_t>(count, input.store_conf().batchsize(0))));
  ImageFaults faults;
  std::vector<Blob> all = model.AllocateOutputs(count);
  for (int64_t first = 0; first < count; first += batch.shape()[0]) {
    const int64_t rows = std::min(batch.shape()[0], count - first);
    ParallelEach(rows, 1 << 16, [&](int64_t i) {
      faults.Try(first + i, "",
                 [&] { ReadImage(images[first + i], fit, batch.dtype(), batch.Rows(i, 1).raw()); });
    });
    model.RunInto({AsRows(batch.Rows(0, rows), model.inputs()[0].row)}, all, first);
  }
  faults.Report(count, input.image_conf().skip_bad());
  for (int64_t i = 0; i < count; ++i) {
    if (faults.Has(i)) BlankRow(all, i);
  }
  return all;
}

// Reads a whole file for each of the model's inputs.
std::vector<Blob> PredictArrays(ModelRunner& model, const std::vector<std::string>& paths) {
  const std::vector<ModelRunner::Input>& inputs = model.inputs();
  std::vector<Blob> rows;
  for (const std::string& path : paths) {
    const size_t index = std::min(rows.size(), inputs.size() - 1);
    const ModelRunner::Input& wanted = inputs[index];
    const LayerProto& input = model.plan().spec.Inputs()[index]->conf;
    // fp64 holds every int32, and shows the runner any number that is not one.
    const DType dtype = IsFloating(wanted.dtype) ? wanted.dtype : DType::kFloat64;
    rows.push_back(ReadRows(path, input, wanted.row, dtype));
  }
  return At(fmt::format("{}", fmt::join(paths, ", ")), [&] {
    return model.table() != nullptr ? PredictNumbers(model, rows[0], paths[0]) : model.RunAll(rows);
  });
}

}  // namespace

std::vector<std::string> ImagesAt(const std::string& path, const LayerProto& input) {
  const InputKind kind = SniffInput(path);
  if (kind == InputKind::kImage) return {path};
  std::vector<std::string> images;
  for (ListedImage& image : kind == InputKind::kFolder
                                ? ListFolder(path, input.image_conf().rules())
                                : ReadImageList(path))
    images.push_back(std::move(image.path));
  return images;
}

void PredictFiles(ModelRunner& model, const PredictRequest& request, const PredictionSink& sink) {
  const std::vector<std::string> paths = InInputOrder(request.paths, model.input_names());
  if (model.table() != nullptr && std::ranges::none_of(paths, IsNumpyName)) {
    for (const std::string& path : paths)
      PredictTable(model, path, request.table, request.ids, sink);
    return;
  }
  if (TakesTexts(model) && std::ranges::none_of(paths, IsNumpyName))
    return PredictTextFiles(model, paths, request.table, request.ids, sink);
  if (paths.size() == 1 && (paths[0] == "-" || paths[0] == "/dev/stdin")) {
    const FileDescriptor spooled = Spool(STDIN_FILENO);
    return At("standard input", [&] {
      PredictFiles(model, {{fmt::format("/proc/self/fd/{}", spooled.get())}, request.ids}, sink);
    });
  }
  if (request.table.ByteSizeLong() > 0) Warn("the flags for tables have no effect on this input");
  const LayerProto input = SelectInferenceNet(model.job()).Inputs()[0]->conf;
  const auto holds_images = [&](const std::string& path) {
    const InputKind kind = SniffInput(path);
    return kind == InputKind::kImage || kind == InputKind::kFolder ||
           (kind == InputKind::kText && input.type() == kImageFolderInput);
  };
  if (model.inputs().size() > 1 || !std::ranges::all_of(paths, holds_images)) {
    if (!request.ids.empty()) Fail("--id is \"{}\", and an array has no ids", request.ids[0]);
    if (paths.size() == 1 && PredictInParts(model, paths[0], sink)) return;
    return sink(PredictArrays(model, paths), {});
  }
  std::vector<std::string> images;
  for (const std::string& path : paths) {
    for (std::string& image : ImagesAt(path, input)) images.push_back(std::move(image));
  }
  for (const std::string& id : request.ids) {
    if (id != "file") Fail("--id is \"{}\", and the only id that images have is \"file\"", id);
  }
  if (request.ids.empty() && images.size() > 1)
    Note("the rows are in the order of the images' paths; --id file adds those");
  sink(PredictImages(model, input, images), IdColumns(request.ids.size(), images));
}

}  // namespace lamina
