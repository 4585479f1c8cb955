#include "data/data_cache.h"

#include <utility>

#include "data/row_reader.h"
#include "lamina/device.h"
#include "lamina/job.pb.h"

namespace lamina {
namespace {

// No built-in reader depends on how its rows are batched or augmented.
std::string ReaderKey(LayerProto conf, DType real) {
  if (!conf.has_user_type()) {
    conf.mutable_store_conf()->clear_batchsize();
    conf.clear_augment_conf();
  }
  return std::string(NameOf(real)) + conf.SerializePartialAsString();
}

}  // namespace

std::shared_ptr<DataCache::Entry> DataCache::Open(const std::string& type, const LayerProto& conf,
                                                  DType real) {
  const std::string key = ReaderKey(conf, real);
  if (const auto found = entries_.find(key); found != entries_.end()) return found->second;
  MakeRoom();
  std::shared_ptr<DataReader> reader = Registry::Global().Create<DataReader>(type);
  DataSpec spec = reader->Open(conf, real);
  return entries_[key] = std::make_shared<Entry>(Entry{key, std::move(reader), std::move(spec)});
}

DataCache::Derived DataCache::Derive(const std::string& key, const std::function<Derived()>& make) {
  derived_.insert(derived_before_.extract(key));
  if (const auto found = derived_.find(key); found != derived_.end()) return found->second;
  return derived_[key] = make();
}

void DataCache::Trim() {
  derived_before_ = std::exchange(derived_, {});
  std::map<Device*, int64_t> bytes;
  for (const auto& [key, derived] : derived_before_) {
    for (const auto& [features, labels] : derived.parts)
      bytes[&features.device()] += features.bytes() + labels.bytes();
  }
  for (const auto& [device, held] : bytes) {
    if (held > device->AvailableBytes() / 4) derived_before_.clear();
  }
}

// Data that no job is using may take a quarter of the free memory.
void DataCache::MakeRoom() {
  const auto is_idle = [](const auto& each) {
    return each.second.use_count() == 1 && each.second->data;
  };
  int64_t bytes = 0;
  for (const auto& each : entries_) bytes += is_idle(each) ? BytesOf(each.second->spec) : 0;
  if (bytes > Cpu().AvailableBytes() / 4) std::erase_if(entries_, is_idle);
}

}  // namespace lamina
