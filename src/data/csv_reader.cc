// kCSVInput: a row of numbers on each line, after its label. Nothing is guessed.
#include <cmath>

#include "base/fail.h"
#include "base/text.h"
#include "data/number_lines.h"
#include "data/row_reader.h"
#include "lamina/job.pb.h"
#include "runtime/dispatch.h"

namespace lamina {
namespace {

class CsvReader : public RowReader {
 public:
  void ReadRow(int64_t row, void* features, void* labels) const override {
    const std::vector<double> numbers = Fields(row, spec_.features.shape.row_size());
    DispatchFullPrecision(spec_.features.dtype, [&]<class T>() {
      std::copy(numbers.begin() + labels_, numbers.end(), static_cast<T*>(features));
    });
    if (labels == nullptr) return;
    if (numbers[0] != std::floor(numbers[0]) || std::abs(numbers[0]) > INT32_MAX) {
      Fail("{}: column 1 is {}, and a label must be a whole number; see has_label",
           file_->PlaceOf(row), numbers[0]);
    }
    *static_cast<int32_t*>(labels) = static_cast<int32_t>(numbers[0]);
  }

 private:
  std::vector<double> Fields(int64_t row, int64_t width) const {
    std::vector<double> numbers = file_->Read(row);
    if (std::ssize(numbers) == labels_ + width) return numbers;
    Fail("{}: it has {} that are not empty, and needs {}: {}{}", file_->PlaceOf(row),
         Plural(std::ssize(numbers), "column"), labels_ + width, labels_ == 1 ? "a label and " : "",
         Plural(width, "value"));
  }

  DataSpec Describe(const LayerProto& conf, DType real) override {
    const StoreProto& store = conf.store_conf();
    if (!store.has_path()) Fail("it needs store_conf {{ path: \"...\" }}");
    if (store.has_label_path()) Fail("a line starts with its own label; leave label_path out");
    const int64_t rows = file_.emplace(store.path(), store.separator()).size();
    labels_ = store.has_label() ? 1 : 0;
    const Shape row = store.shape().empty()
                          ? Shape{std::max<int64_t>(std::ssize(file_->Read(0)) - labels_, 1)}
                          : Shape(std::vector<int64_t>(store.shape().begin(), store.shape().end()));
    Fields(0, row.size());
    DataSpec spec{{row.Batched(rows), real}};
    if (store.has_label()) spec.labels = {{rows}, DType::kInt32};
    return spec;
  }

  std::optional<NumberLines> file_;
  int64_t labels_ = 0;  // On each line.
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<CsvReader>("kCSVInput", {.summary = "Lines of numbers, each with its label first",
                                        .settings = {"store_conf", "augment_conf"}});
}

}  // namespace lamina
