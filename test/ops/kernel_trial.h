// Running one kernel on seeded random operands, so that two kernels can be given the same ones.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "lamina/random.h"
#include "ops/kernel.h"
#include "runtime/dispatch.h"
#include "runtime/step_record.h"

namespace lamina::test {

class KernelTrial {
 public:
  // The values are those that `tested` can hold, in blobs of the type `held`.
  KernelTrial(const Kernel& kernel, Device& device, DType tested, DType held, uint64_t seed)
      : kernel_(&kernel), device_(&device), tested_(tested), held_(held), random_(seed) {}

  Device& device() const { return *device_; }
  DType tested() const { return tested_; }

  // In [least, most]. A case must not draw twice among one call's arguments, whose order is open.
  int64_t Draw(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random_.Bits(draws_++) % (most - least + 1));
  }
  bool Toss() { return Draw(0, 1) == 1; }

  // Uniform numbers. Every blob is compared afterwards, so a kernel may not touch its inputs
  // either.
  Blob Values(const Shape& shape, double low = -2, double high = 2) {
    return Make(shape, low, high, tested_, held_);
  }
  Blob Master(const Shape& shape, double low = -2, double high = 2) {
    return Make(shape, low, high, MasterType(tested_), MasterType(held_));
  }
  Blob Doubles(const Shape& shape, double low, double high) {
    return Make(shape, low, high, DType::kFloat64, DType::kFloat64);
  }
  Blob Whole(const Shape& shape, int64_t limit, DType dtype = DType::kInt32) {
    std::vector<int64_t> values(shape.size());
    for (int64_t& value : values) value = Draw(0, limit - 1);
    return Keep(Blob::From(shape, values).As(dtype));
  }
  // Memory whose contents are the kernel's own business.
  Blob Scratch(const Shape& shape) const { return Blob(shape, held_, *device_); }
  Blob MasterScratch(const Shape& shape) const { return Blob(shape, MasterType(held_), *device_); }

  template <class T>
  Blob Bytes(const std::vector<T>& values) {
    const Blob bytes({static_cast<int64_t>(values.size() * sizeof(T))}, DType::kUInt8, *device_);
    device_->Copy(bytes.raw(), values.data(), bytes.bytes());
    return constants_.emplace_back(bytes);
  }
  template <class T>
  const T* OnDevice(const std::vector<T>& values) {
    return static_cast<const T*>(Bytes(values).raw());
  }
  // Of a batch of `rows`, some of which may be padding.
  const StepRecord* Step(int64_t rows, int64_t least_real = 1) {
    StepRecord step{{Draw(0, 9), Draw(0, 3), 0, Draw(least_real, rows)}, 0.1, 1.5, 2};
    step.rows_in_micro_batch = 2 * step.rows;
    step.fraction_of_micro_batch = step.fraction_of_step = 0.5;
    return OnDevice(std::vector{step});
  }
  // Several lie one after another.
  Metric* NewMetric(int64_t count = 1) {
    const Blob all({count, kMetricSlots, 2}, DType::kFloat64, *device_);
    for (int64_t i = 0; i < count; ++i) metrics_.push_back(all.Rows(i, 1));
    return static_cast<Metric*>(all.raw());
  }

  template <class Op>
  void Run(const Op& op) {
    ran_ = kernel_->Supports(op);
    if (ran_) kernel_->Run(op);
    device_->Synchronize();
  }
  bool ran() const { return ran_; }

  // All blobs, and then the sum and the count of each metric.
  std::vector<Blob> Results() const {
    std::vector<Blob> results = blobs_;
    for (const Blob& metric : metrics_) {
      const std::vector<double> slots = metric.ToVector<double>();
      for (size_t part = 0; part < 2; ++part) {
        double total = 0;
        for (size_t i = part; i < slots.size(); i += 2) total += slots[i];
        results.push_back(Blob::From<double>({}, {total}));
      }
    }
    return results;
  }

 private:
  Blob Make(const Shape& shape, double low, double high, DType rounded, DType held) {
    const Random stream = random_.Fork(draws_++);
    std::vector<double> values(shape.size());
    for (size_t i = 0; i < values.size(); ++i) values[i] = low + (high - low) * stream.Uniform(i);
    return Keep(Blob::From(shape, values).As(rounded).As(held));
  }
  Blob Keep(const Blob& on_host) { return blobs_.emplace_back(on_host.To(*device_)); }

  const Kernel* kernel_;
  Device* device_;
  DType tested_, held_;
  Random random_;
  uint64_t draws_ = 0;
  std::vector<Blob> blobs_, metrics_, constants_;
  bool ran_ = false;
};

struct KernelCase {
  std::function<void(KernelTrial&)> run;
  bool takes_16_bits = true;  // On a GPU.
  uint64_t trials = 24;
};

// One for each op, by its name.
std::map<std::string, KernelCase> KernelCases();
void AddSequenceCases(std::map<std::string, KernelCase>& cases);
void AddWindowCases(std::map<std::string, KernelCase>& cases);
void AddUpdateCases(std::map<std::string, KernelCase>& cases);
void AddVisionCases(std::map<std::string, KernelCase>& cases);
void AddFormulaCases(std::map<std::string, KernelCase>& cases);

}  // namespace lamina::test
