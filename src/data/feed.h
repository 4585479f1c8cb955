#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/file.h"
#include "data/data_cache.h"
#include "data/fingerprint.h"
#include "data/row_reader.h"
#include "data/value_range.h"
#include "job/net_spec.h"
#include "runtime/declaration.h"

namespace lamina {

// The data of one input layer. Its shapes are known, and checked, before the long work of Load.
class Feed {
 public:
  // `reader` is the layer's own, unless the data comes from elsewhere. `trained` is the
  // corresponding feed of the train net, whose findings apply here too. With a `cache`, the layer's
  // own reader may be one that another job has used.
  Feed(const LayerSpec& layer, const Setting& setting, const Feed* trained = nullptr,
       std::unique_ptr<DataReader> reader = nullptr, DataCache* cache = nullptr);

  // With the rows in the shape that the job gives them.
  const DataSpec& spec() const { return spec_; }
  int64_t rows() const { return spec_.features.shape[0]; }
  // For messages: the file's path, or the layer's place if the rows are from elsewhere.
  const std::string& source() const {
    return features_name_ == conf_.store_conf().path() ? features_name_ : place_;
  }
  bool streams() const { return streams_; }
  // As in RowReader. The host puts such rows in order, so it is empty unless the feed streams.
  std::span<const int32_t> lengths() const {
    return streams_ ? by_rows_->Lengths() : std::span<const int32_t>();
  }
  // Fills in what an input layer leaves out and this feed has found: the shape, the class names,
  // the vocabulary.
  void Complete(LayerProto& conf) const;

  // The whole numbers that a layer accepts as classes or ids.
  struct Range {
    int64_t end;
    std::optional<int32_t> ignored;
    std::string layer;
    std::vector<int64_t> cells;  // The numbers of a row that it reads. Empty for all.
  };
  void RequireClasses(Range allowed) { classes_.push_back(std::move(allowed)); }
  void RequireIds(Range allowed) { ids_.push_back(std::move(allowed)); }
  // For the labels, or else the features. Load warns of the first row that is out of range.
  void ExpectRange(RangeCheck check, bool labels);

  // For a DataCache, if the feed was given one or has its data in memory: the same for feeds that
  // have the same rows, and the same for those that also check them alike.
  std::string DataKey() const;
  std::string ChecksKey() const;

  // Reads the data. Throws Error at a value that is not finite, or out of range. If the feed
  // streams, it only checks, and returns nothing.
  Dataset Load(Fingerprinter* seen = nullptr) const;
  // For a feed that streams; as in RowReader. Its files may have changed since Load, so it checks
  // the labels and ids again, and throws RunError at one that is out of range.
  void ReadRows(const std::function<int64_t(int64_t)>& row, const Dataset& into) const;
  // The class of each row, given what Load gave. Empty unless each has one class number.
  std::vector<int64_t> Classes(const Dataset& loaded) const;
  // `loaded` is what Load gave, or some of its rows. Nothing if the rows are not in memory.
  std::optional<ComparableRows> RowsToCompare(const Dataset& loaded) const;

 private:
  using RowNumbers = std::function<int64_t(int64_t)>;  // In the data, of each row of a blob.

  // A streamed file, as it was when its values were checked.
  struct CheckedFile {
    std::string path;
    std::shared_ptr<InputFile> file;  // Open, so that another file at its path does not count.
    int64_t modified;
  };

  void OpenReader(const std::string& type, DType real, DataCache* cache);
  void ChooseStreaming(const StoreProto& store, Device& device);
  void Scan(const std::function<void(const Dataset&)>& see) const;
  void CheckIds(const Blob& features, const RowNumbers& row) const;
  void CheckLabels(const Blob& labels, const RowNumbers& row) const;
  void WarnOfRanges(const Dataset& part, int64_t first) const;
  void WarnOfOutliers(const Blob& targets) const;

  std::string place_;
  std::string features_name_;
  std::string labels_name_;
  LayerProto conf_;
  std::shared_ptr<DataReader> reader_;
  std::shared_ptr<DataCache::Entry> cached_;  // Null unless the reader is from a cache.
  const RowReader* by_rows_ = nullptr;
  DataSpec spec_;
  bool streams_ = false;
  std::vector<Range> classes_, ids_;
  mutable std::vector<std::pair<RangeCheck, bool>> ranges_;  // Those that no row has broken yet.
  mutable std::vector<CheckedFile> checked_files_;
};

std::unique_ptr<DataReader> MemoryReader(Dataset data);

// A row's shape as the job gives it, checked against the data's `whole` shape.
Shape RowShape(const StoreProto& store, const Shape& whole);

// Whether data of this size is too large to keep on a device.
bool TooLargeFor(Device& device, int64_t bytes);
// A blob on the CPU, for `device` to read in place.
Blob Mapped(const Blob& blob, Device& device);

}  // namespace lamina
