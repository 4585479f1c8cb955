// Predicting from a table's raw rows.
#pragma once

#include <functional>

#include "model/model_runner.h"

namespace lamina {

// Takes some rows of each of the model's outputs, and their ids if any were asked for.
using PredictionSink =
    std::function<void(const std::vector<Blob>& outputs, std::vector<std::string> ids)>;

// A block at a time. `extra` adds to the model's settings. A bad row that is skipped gets NaN.
void PredictTable(ModelRunner& model, const std::string& path, const TableProto& extra,
                  const std::string& id_column, const PredictionSink& sink);

// A row has the columns that the model needs, or all of the training file's but the target.
std::vector<Blob> PredictNumbers(ModelRunner& model, const Blob& rows);
std::vector<Blob> PredictCells(ModelRunner& model, const std::vector<std::string>& names,
                               const std::vector<std::vector<std::string>>& rows);

}  // namespace lamina
