// Predicting from a table's raw rows.
#pragma once

#include <functional>

#include "model/model_runner.h"
#include "table/encoder.h"

namespace lamina {

using IdColumns =
    std::vector<std::vector<std::string>>;  // The cells of each id that was asked for.
// Takes some rows of each of the model's outputs, and their ids.
using PredictionSink = std::function<void(const std::vector<Blob>& outputs, const IdColumns& ids)>;

// The cell of each row, even of one that has a fault.
std::vector<std::string> IdsOf(const Table& table, int column);

// A blob for each of the model's outputs. Its row i is of the encoder's row `row(i)`.
std::vector<Blob> PredictEncoded(ModelRunner& model, const TableEncoder& encoder, int64_t rows,
                                 const std::function<int64_t(int64_t)>& row);

// A block at a time. `extra` adds to the model's settings. A bad row that is skipped gets NaN.
void PredictTable(ModelRunner& model, const std::string& path, const TableProto& extra,
                  const std::vector<std::string>& id_columns, const PredictionSink& sink);

// A row has the columns that the model needs, or all of the training file's but the target. Rows
// that come from a file, which `path` names, are compared with the training rows.
std::vector<Blob> PredictNumbers(ModelRunner& model, const Blob& rows,
                                 const std::string& path = "");
std::vector<Blob> PredictCells(ModelRunner& model, const std::vector<std::string>& names,
                               const std::vector<std::vector<std::string>>& rows);

}  // namespace lamina
