#include "data/first_row.h"

#include "base/fail.h"
#include "data/array_file.h"
#include "data/axis_order.h"
#include "data/number_lines.h"
#include "interop/singa/kv_file.h"
#include "lamina/job.pb.h"
#include "proto/singa.pb.h"

namespace lamina {

Blob ReadFirstRow(const LayerProto& input, const std::string& path) {
  if (input.type() == kCSVInput) {
    const std::vector<double> values = NumberLines(path, input.store_conf().separator()).Read(0);
    return Blob::From({std::ssize(values)}, values);
  }
  if (input.type() != kRecordInput) {
    ArrayFile file(path);
    const Shape& shape = file.shape();
    if (WantsChannelsFirst(shape.rank() == 4 ? shape.Row() : shape, input))
      file.MoveChannelsFirst();
    return file.Read(DType::kFloat64);
  }

  // A kvfile starts with the length of a short key, and a message never with so many zeros.
  const std::string head = At(path, [&] { return InputFile(path).Text(2, 6); });
  if (head == std::string(6, '\0') || head.empty()) return KvFile(path).Read(0).values;
  const std::string bytes = ReadText(path, INT32_MAX);
  return At(path, [&] {
    if (std::filesystem::path(path).filename().string().find("binaryproto") == std::string::npos)
      return ParseRecord(bytes).values;
    singa::CaffeBlob blob;
    if (!blob.ParseFromString(bytes)) Fail("it is not one of Caffe's blobs, or it is damaged");
    return Blob::From({blob.data_size()},
                      std::vector<float>(blob.data().begin(), blob.data().end()));
  });
}

}  // namespace lamina
