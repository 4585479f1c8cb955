// Says how columns were read, where that was a choice or lost something, and which flag undoes it.
#pragma once

#include <string>
#include <vector>

#include "table/table_data.h"

namespace lamina {

// Of the century of years with two digits, and of time zones. `place` names the column.
void NoteDates(const std::string& place, const DateSurvey& dates, const CellStyle& style,
               const TableProto& conf);

// Of numbers that are written in ways that cannot be compared, in this file or beside those of
// training. `trained` may be null.
void WarnOfNotations(const std::string& place, const ColumnProfile& profile,
                     const FoundColumnProto* trained);

// Of the first text that the training file lacked, and that counts as one of its categories.
void NoteNewSpelling(const std::string& place, const Column& column,
                     const FoundColumnProto& trained);

// Of spellings that were merged or taken for missing, and of numbers that fp32 blurs.
void NoteLosses(const TableData& data);

}  // namespace lamina
