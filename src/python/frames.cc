// Tables in memory, which Python puts together from Arrow streams, arrays and lists.
#include "base/fail.h"
#include "python/call.h"
#include "table/arrow_stream.h"

namespace lamina::python {
namespace {

class FrameBuilder {
 public:
  void AddStream(const nb::capsule& capsule) {
    void* stream = PyCapsule_GetPointer(capsule.ptr(), "arrow_array_stream");
    if (stream == nullptr) throw nb::python_error();
    Call().Run("cpu",
               [&] { std::ranges::move(ReadArrowStream(stream), std::back_inserter(columns_)); });
  }

  void AddNumbers(const std::vector<std::string>& names, const Array& array) {
    const Blob numbers = ToBlob(array);
    if (numbers.shape().rank() != 2 || numbers.shape()[1] != std::ssize(names))
      Fail("an array of the shape {} is no table of {} columns", numbers.shape().ToString(),
           names.size());
    for (int64_t c = 0; c < std::ssize(names); ++c)
      columns_.push_back({names[c], ColumnOfNumbers(numbers, c, std::ssize(names))});
  }

  void AddTexts(const std::string& name, std::vector<std::string> texts, bool is_text,
                bool categorical) {
    columns_.push_back({name, ColumnOfTexts(std::move(texts), is_text, categorical)});
  }

  std::shared_ptr<const Frame> Finish() { return Frame::Make(std::exchange(columns_, {})); }

  FrameBuilder() = default;
  FrameBuilder(const FrameBuilder&) = delete;

 private:
  std::vector<Frame::NamedColumn> columns_;
};

// Python's hold on a frame.
struct FrameHandle {
  std::shared_ptr<const Frame> frame;

  std::vector<std::string> NamesOfTexts() const {
    std::vector<std::string> names;
    for (const auto& [name, values] : frame->columns()) {
      if (values->type() == FrameColumn::Type::kText) names.push_back(name);
    }
    return names;
  }
};

}  // namespace

void BindFrames(nb::module_& module) {
  nb::class_<FrameHandle>(module, "Frame")
      .def_prop_ro("path", [](const FrameHandle& own) { return own.frame->name(); })
      .def_prop_ro("names_of_texts", &FrameHandle::NamesOfTexts);
  nb::class_<FrameBuilder>(module, "FrameBuilder")
      .def(nb::init<>())
      .def("add_stream", &FrameBuilder::AddStream)
      .def("add_numbers", &FrameBuilder::AddNumbers)
      .def("add_texts", &FrameBuilder::AddTexts)
      .def("finish", [](FrameBuilder& builder) { return FrameHandle{builder.Finish()}; });
}

}  // namespace lamina::python
