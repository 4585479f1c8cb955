// Predicting from texts, with a model that has a tokenizer.
#pragma once

#include "model/table_rows.h"

namespace lamina {

bool TakesTexts(const ModelRunner& model);
// The model's `column`, or else "text".
std::string TextColumnOf(const ModelRunner& model);

// A blob for each of the model's outputs. One that has steps has those of the longest text.
std::vector<Blob> PredictTexts(ModelRunner& model, const std::vector<std::string>& texts);

// Each file has a text on each line. It is a table if it is named as one, or if `format` or
// `id_columns` asks for one. A bad row that is skipped gets NaN.
void PredictTextFiles(ModelRunner& model, const std::vector<std::string>& paths,
                      const TableProto& format, const std::vector<std::string>& id_columns,
                      const PredictionSink& sink);

}  // namespace lamina
