#include "data/feed.h"

#include <fmt/ranges.h>
#include <sys/stat.h>

#include <cmath>
#include <utility>
#include <vector>

#include "base/align.h"
#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "data/array_file.h"
#include "data/axis_order.h"
#include "data/integers.h"
#include "data/outliers.h"
#include "data/tokenizer/of_job.h"
#include "job/schema.h"
#include "job/text_inputs.h"
#include "runtime/finite.h"

namespace lamina {
namespace {

constexpr double kFirstInexactFloat = 1 << 24;  // 2^24 + 1 rounds to this too.

class InMemory : public DataReader {
 public:
  explicit InMemory(Dataset data) : data_(std::move(data)) {}

  DataSpec Open(const LayerProto&, DType) override {
    DataSpec spec{data_.features.spec()};
    if (!data_.labels.empty()) spec.labels = data_.labels.spec();
    return spec;
  }
  Dataset Read() override { return {OnHost(data_.features), OnHost(data_.labels)}; }
  const Dataset& data() const { return data_; }

 private:
  static Blob OnHost(const Blob& blob) { return &blob.device() == &Cpu() ? blob : blob.To(Cpu()); }

  Dataset data_;
};

Blob Conform(const Blob& blob, const BlobSpec& spec, const std::string& name) {
  if (blob.size() != spec.shape.size()) {
    Fail("{}: the reader announced {}, and gave {}", name, spec.shape.ToString(),
         blob.shape().ToString());
  }
  return (blob.dtype() == spec.dtype ? blob : blob.As(spec.dtype)).Reshaped(spec.shape);
}

auto CountingFrom(int64_t first) {
  return [first](int64_t i) { return first + i; };
}

// Names an element of a blob by its row in the data.
std::string CellInData(const Blob& blob, int64_t index,
                       const std::function<int64_t(int64_t)>& row) {
  const int64_t width = blob.shape().row_size();
  return DescribeCell(blob.shape(), row(index / width) * width + index % width);
}

// In nanoseconds.
int64_t ModifiedTime(const InputFile& file) {
  struct stat status {};
  fstat(file.fd(), &status);
  return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
}

void RequireFinite(const Blob& blob, const std::function<int64_t(int64_t)>& row,
                   const std::string& name) {
  if (const std::optional<int64_t> index = FirstNonFinite(blob)) {
    Fail("{}: {} holds {}, and training and testing need finite numbers", name,
         CellInData(blob, *index, row),
         blob.Reshaped({blob.size()}).Rows(*index, 1).ToVector<double>()[0]);
  }
}

// Calls `visit` with the index of each number of an array that the range is for.
void ForEachIn(const Feed::Range& allowed, const Shape& shape, const auto& visit) {
  const int64_t size = shape.size();
  for (int64_t i = 0; allowed.cells.empty() && i < size; ++i) visit(i);
  for (int64_t row = 0, width = shape.row_size(); !allowed.cells.empty() && row < size;
       row += width) {
    for (const int64_t cell : allowed.cells) visit(row + cell);
  }
}

}  // namespace

Feed::Feed(const LayerSpec& layer, const Setting& setting, const Feed* trained,
           std::unique_ptr<DataReader> reader, DataCache* cache)
    : place_(layer.place), conf_(layer.conf), reader_(std::move(reader)) {
  const DType real = MasterType(setting.dtype);
  const bool given = reader_ != nullptr;
  if (trained != nullptr && trained->by_rows_ != nullptr && TypeOf(trained->conf_) == layer.type)
    trained->by_rows_->AddFindings(conf_);
  if (trained != nullptr && !conf_.image_conf().has_rules())
    conf_.mutable_image_conf()->set_rules(trained->conf_.image_conf().rules());
  const StoreProto& store = conf_.store_conf();
  features_name_ = !reader_ && store.has_path() ? store.path() : "the features";
  labels_name_ = !reader_ && store.has_label_path() ? store.label_path()
                 : !reader_ && store.has_path()     ? store.path()
                                                    : "the labels";
  At(place_, [&] {
    OpenReader(ReaderOf(conf_), real, cache);
    BlobSpec& features = spec_.features;
    if (features.shape.rank() == 0 || features.shape.size() == 0) {
      Fail("{}: there is no data: the shape is {}", features_name_, features.shape.ToString());
    }
    CheckAxisOrder(features.shape.Row(), conf_, features_name_);
    features.shape = At(features_name_, [&] {
                       return RowShape(store, features.shape);
                     }).Batched(features.shape[0]);
    if (features.dtype != DType::kUInt8)
      features.dtype = store.integers() && !IsFloating(features.dtype) ? DType::kInt32 : real;
    if (!spec_.labels) return;
    BlobSpec& labels = *spec_.labels;
    if (labels.shape.rank() == 0 || labels.shape[0] != rows() || labels.shape.size() == 0) {
      Fail("there are {} in {}, and the shape of {} is {}; each row needs a label",
           Plural(rows(), "row"), features_name_, labels_name_, labels.shape.ToString());
    }
    labels.dtype = IsFloating(labels.dtype) ? real : DType::kInt32;
  });
  if (!given) At(place_, [&] { ChooseStreaming(store, *setting.device); });
}

void Feed::OpenReader(const std::string& type, DType real, DataCache* cache) {
  if (!reader_ && cache != nullptr) {
    cached_ = cache->Open(type, conf_, real);
    reader_ = cached_->reader;
    spec_ = cached_->spec;
  } else {
    if (!reader_) reader_ = Registry::Global().Create<DataReader>(type);
    spec_ = reader_->Open(conf_, real);
  }
  by_rows_ = dynamic_cast<const RowReader*>(reader_.get());
}

void Feed::ChooseStreaming(const StoreProto& store, Device& device) {
  const int64_t bytes = BytesOf(spec_);
  if (!(store.has_stream() ? store.stream()
                           : TooLargeFor(Cpu(), bytes) || TooLargeFor(device, bytes) ||
                                 (by_rows_ != nullptr && by_rows_->PrefersStreaming())))
    return;
  const auto obstacle =
      by_rows_ != nullptr ? by_rows_->WhyNotByRows() : "its reader gives all rows at once";
  streams_ = !obstacle;
  if (obstacle && store.stream()) Fail("it cannot stream: {}", *obstacle);
  if (obstacle)
    Warn("{}: its data is {}, and cannot stream: {}", place_, FormatBytes(bytes), *obstacle);
}

void Feed::Complete(LayerProto& conf) const {
  if (by_rows_ != nullptr && TypeOf(conf) == TypeOf(conf_)) by_rows_->AddFindings(conf);
  const Shape row = spec_.features.shape.Row();
  StoreProto& store = *conf.mutable_store_conf();
  if (store.shape_size() == 0) store.mutable_shape()->Add(row.dims().begin(), row.dims().end());
  if (store.shape_size() > 1 && !conf.image_conf().has_rules())
    conf.mutable_image_conf()->set_rules(conf_.image_conf().rules());
}

std::string Feed::DataKey() const {
  const std::string type(NameOf(spec_.features.dtype));
  if (cached_) return cached_->key + type;
  const Dataset& data = dynamic_cast<const InMemory&>(*reader_).data();
  return fmt::format("{} {} {} {}", data.features.raw(), data.labels.raw(),
                     spec_.features.shape.ToString(), type);
}

std::string Feed::ChecksKey() const {
  const StoreProto& store = conf_.store_conf();
  std::string key =
      fmt::format("{} {} {} {}", DataKey(), store.mean_value(), store.std_value(), ranges_.size());
  for (const std::vector<Range>* all : {&classes_, &ids_}) {
    for (const Range& allowed : *all)
      key += fmt::format(" {} {} {}", allowed.end, allowed.ignored.value_or(0), allowed.cells);
    key += ';';
  }
  return key;
}

Dataset Feed::Load(Fingerprinter* seen) const {
  const auto see = [&](const Dataset& part) {
    if (seen != nullptr) seen->Add(part);
  };
  return At(place_, [&]() -> Dataset {
    if (streams_) {
      Scan(see);
      return {};
    }
    if (cached_ && !cached_->data) cached_->data = reader_->Read();
    Dataset data = cached_ ? cached_->data.value() : reader_->Read();
    if (conf_.store_conf().integers()) RequireIntegers(data.features, 0, features_name_);
    data.features = Conform(data.features, spec_.features, features_name_);
    RequireFinite(data.features, CountingFrom(0), features_name_);
    CheckIds(data.features, CountingFrom(0));
    if (spec_.labels) {
      // Whole numbers are checked as they came, since narrowing could bring them into range.
      if (!IsFloating(spec_.labels->dtype)) CheckLabels(data.labels, CountingFrom(0));
      data.labels = Conform(data.labels, *spec_.labels, labels_name_);
      if (IsFloating(spec_.labels->dtype)) {
        CheckLabels(data.labels, CountingFrom(0));
        WarnOfOutliers(data.labels);
      }
    } else {
      data.labels = {};
    }
    WarnOfRanges(data, 0);
    see(data);
    return data;
  });
}

void Feed::ReadRows(const std::function<int64_t(int64_t)>& row, const Dataset& into) const {
  At(place_, [&] {
    by_rows_->ReadRows(row, into);
    try {
      CheckIds(into.features, row);
      if (spec_.labels) CheckLabels(into.labels, row);
    } catch (const Error& error) {
      FailRun("the data has changed since it was checked: {}", error.what());
    }
  });
  for (const auto& [path, file, modified] : checked_files_) {
    if (ModifiedTime(*file) != modified)
      Warn("{} was written to while it was streamed, so its rows are now read as they are there",
           path);
  }
}

std::vector<int64_t> Feed::Classes(const Dataset& loaded) const {
  std::vector<int64_t> classes;
  if (!spec_.labels || IsFloating(spec_.labels->dtype) || spec_.labels->shape.row_size() != 1)
    return classes;
  const auto add = [&](const Dataset& part) {
    std::ranges::copy(part.labels.span<int32_t>(), std::back_inserter(classes));
  };
  streams_ ? At(place_, [&] { Scan(add); }) : add(loaded);
  return classes;
}

std::optional<ComparableRows> Feed::RowsToCompare(const Dataset& loaded) const {
  if (auto own = by_rows_ != nullptr ? by_rows_->RowsBeforeEncoding() : std::nullopt) return own;
  if (loaded.features.empty()) return std::nullopt;
  // A named array of labels is its own features.
  const StoreProto& store = conf_.store_conf();
  ComparableRows arrays{
      Comparable(loaded.features, store.has_array_of() && store.has_label_path())};
  if (!loaded.labels.empty()) arrays.push_back(Comparable(loaded.labels, true));
  return arrays;
}

// An input layer scales its own features, so their range in the file says nothing.
void Feed::ExpectRange(RangeCheck check, bool labels) {
  if (labels || conf_.store_conf().has_array_of()) ranges_.emplace_back(std::move(check), labels);
}

void Feed::WarnOfRanges(const Dataset& part, int64_t first) const {
  std::erase_if(ranges_, [&](const std::pair<RangeCheck, bool>& each) {
    const auto& [check, labels] = each;
    const Blob& values = labels ? part.labels : part.features;
    const auto fault =
        values.empty() ? std::nullopt : FirstOutOfRange(values, check, CountingFrom(first));
    if (!fault) return false;
    Warn("{}: {}{}", labels ? labels_name_ : features_name_, *fault,
         conf_.type() == kTableInput ? ". A table's target is standardised, so use an array" : "");
    return true;
  });
}

// A table's reader does this itself, since it knows the lines and the units.
void Feed::WarnOfOutliers(const Blob& targets) const {
  constexpr int64_t kMostTargetsARow = 16;
  const int64_t width = targets.shape().row_size();
  if (conf_.type() == kTableInput || width > kMostTargetsARow) return;
  std::vector<double> values(targets.shape()[0]);
  for (int64_t column = 0; column < width; ++column) {
    DispatchFullPrecision(targets.dtype(), [&]<class T>() {
      const T* all = targets.data<T>();
      for (size_t row = 0; row < values.size(); ++row) values[row] = all[row * width + column];
    });
    const auto [rows, least, most] = FindOutliers(values);
    for (const int64_t row : rows) {
      Warn(
          "{}: {} has the target {:.7g}, and the others lie from {:.7g} to {:.7g}. If it is a "
          "mistake, mend it, since it will swamp the loss",
          labels_name_, DescribeCell(targets.shape(), row * width + column), values[row], least,
          most);
    }
  }
}

void Feed::Scan(const std::function<void(const Dataset&)>& see) const {
  if (const auto labels = by_rows_->OnlyLabelsNeedChecking(); labels && ids_.empty()) {
    if (!labels->empty()) CheckLabels(*labels, CountingFrom(0));
    WarnOfRanges({{}, *labels}, 0);
    return see({{}, *labels});
  }
  checked_files_.clear();
  for (const std::string& path : {features_name_, labels_name_}) {
    if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) continue;
    const auto file = std::make_shared<InputFile>(path);
    checked_files_.push_back({path, file, ModifiedTime(*file)});
  }
  constexpr int64_t kBytesAtOnce = 1 << 20;
  const int64_t most = std::clamp<int64_t>(kBytesAtOnce / BytesOf(WithRows(spec_, 1)), 1, rows());
  const Dataset buffer = AllocateRows(spec_, most);
  const int64_t step = by_rows_->RowsThatOverlap();
  for (int64_t first = 0; first < rows(); first += most * step) {
    const Dataset part = RowsOf(buffer, 0, std::min(most, CeilDiv(rows() - first, step)));
    const auto row = [&](int64_t i) { return first + i * step; };
    by_rows_->ReadRows(row, part);
    if (conf_.store_conf().integers()) RequireIntegers(part.features, first, features_name_);
    RequireFinite(part.features, row, features_name_);
    CheckIds(part.features, row);
    if (spec_.labels) CheckLabels(part.labels, row);
    WarnOfRanges(part, first);
    see(part);
  }
}

void Feed::CheckIds(const Blob& features, const RowNumbers& row) const {
  const StoreProto& store = conf_.store_conf();
  for (const Range& allowed : ids_) {
    Dispatch<uint8_t, int32_t, float, double>(features.dtype(), [&]<class T>() {
      const std::span<const T> values = features.span<T>();
      ForEachIn(allowed, features.shape(), [&](int64_t i) {
        const double id = (values[i] - store.mean_value()) * (1 / store.std_value());
        const auto cell = [&] { return CellInData(features, i, row); };
        if (id == allowed.ignored) return;
        if (id < 0 || id >= static_cast<double>(allowed.end) || id != std::floor(id)) {
          Fail("{}: {} has the id {}, and layer \"{}\" takes whole numbers in [0, {}]{}",
               features_name_, cell(), id, allowed.layer, allowed.end - 1,
               id == kPaddingId && conf_.text_conf().has_column()
                   ? "; that id is a text's padding, which kEmbedding takes, and kLengths without "
                     "a padding_id"
               : allowed.end >= INT32_MAX ? ""
               : HasTokenizer(conf_)
                   ? fmt::format("; its vocab_size must be at least the tokenizer's, {}",
                                 TokenizerOf(conf_.text_conf())->size())
                   : "; see its vocab_size");
        }
        if (std::is_same_v<T, float> && id >= kFirstInexactFloat) {
          Fail(
              "{}: {} has an id of about {}, which fp32 cannot hold exactly; save the ids as an "
              "array of integers, and set store_conf {{ integers: true }}",
              features_name_, cell(), id);
        }
      });
    });
  }
}

void Feed::CheckLabels(const Blob& labels, const RowNumbers& row) const {
  RequireFinite(labels, row, labels_name_);
  for (const Range& allowed : classes_) {
    Dispatch<uint8_t, int32_t, int64_t>(labels.dtype(), [&]<class T>() {
      const std::span<const T> values = labels.span<T>();
      ForEachIn(allowed, labels.shape(), [&](int64_t i) {
        const int64_t label = values[i];
        if ((label >= 0 && label < allowed.end) || label == allowed.ignored) return;
        Fail("{}: {} has the label {}, outside the range [0, {}]: layer \"{}\" tells {} apart",
             labels_name_, CellInData(labels, i, row), label, allowed.end - 1, allowed.layer,
             Plural(allowed.end, "class"));
      });
    });
  }
}

std::unique_ptr<DataReader> MemoryReader(Dataset data) {
  return std::make_unique<InMemory>(std::move(data));
}

Shape RowShape(const StoreProto& store, const Shape& whole) {
  if (store.shape_size() == 0) return whole.rank() > 1 ? whole.Row() : Shape{1};
  Shape row(std::vector<int64_t>(store.shape().begin(), store.shape().end()));
  if (row.size() != whole.row_size()) {
    Fail("its shape is {}, so a row has {}, and the net takes rows of {}, which have {}",
         whole.ToString(), Plural(whole.row_size(), "value"), row.ToString(),
         FormatCount(row.size()));
  }
  return row;
}

bool TooLargeFor(Device& device, int64_t bytes) { return bytes > device.AvailableBytes() / 2; }

Blob Mapped(const Blob& blob, Device& device) {
  return blob.empty() ? blob : Blob(blob.spec(), device, device.Map(blob.memory(), blob.bytes()));
}

}  // namespace lamina
