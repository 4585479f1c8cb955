#include "formats/xlsx_workbook.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>
#include <utility>

#include "base/fail.h"
#include "formats/xml.h"
#include "table/cells.h"

namespace lamina {
namespace {

// A part that another refers to.
struct Relation {
  std::string type;  // The last word of its URI.
  std::string part;
};

// By their ids. The empty name stands for the whole file.
std::map<std::string, Relation> RelationsOf(const ZipArchive& zip,
                                            const std::filesystem::path& part) {
  std::map<std::string, Relation> relations;
  const std::filesystem::path folder = part.parent_path();
  ReadXml(zip, folder / "_rels" / (part.filename() += ".rels"), [&](const XmlElement& element) {
    if (element.name != "Relationship") return;
    const std::string_view type = element["Type"];
    relations[std::string(element["Id"])] = {
        std::string(type.substr(type.rfind('/') + 1)),
        (folder / element["Target"]).lexically_normal().relative_path()};
  });
  return relations;
}

std::string PartOfType(const std::map<std::string, Relation>& relations, std::string_view type) {
  for (const auto& [id, relation] : relations) {
    if (relation.type == type) return relation.part;
  }
  return "";
}

std::string WorkbookPart(const ZipArchive& zip) {
  const std::vector<std::string> names = zip.Names();
  if (std::ranges::count(names, "content.xml") > 0)
    Fail("it is an OpenDocument file, which Lamina does not read; save it as .xlsx or CSV");
  if (std::ranges::any_of(names, [](const std::string& name) { return name.ends_with(".npy"); }))
    Fail("it is a .npz file of NumPy arrays, and no table; a job's kArrayInput reads those");
  if (std::ranges::count(names, "_rels/.rels") == 0)
    Fail("it is a zip archive, and no spreadsheet; unzip it, and name the table inside");
  std::string part = PartOfType(RelationsOf(zip, ""), "officeDocument");
  if (part.ends_with(".bin"))
    Fail("it is a binary workbook (.xlsb), which Lamina does not read; save it as .xlsx or CSV");
  return part;
}

bool IsSet(std::string_view attribute) { return attribute == "1" || attribute == "true"; }

std::vector<NumberFormat> ReadStyles(const ZipArchive& zip, const std::string& part) {
  std::map<size_t, NumberFormat> own;
  std::vector<NumberFormat> styles;
  bool of_cells = false;
  const auto open = [&](const XmlElement& element) {
    const auto id = [&] {
      const std::string_view text = element["numFmtId"];
      return text.empty() ? 0 : IndexIn(text, INT32_MAX, "number format");
    };
    if (element.name == "numFmt") own.try_emplace(id(), NumberFormat::Of(element["formatCode"]));
    if (element.name == "cellXfs") of_cells = true;
    if (element.name != "xf" || !of_cells) return;
    styles.push_back(own.contains(id()) ? own[id()]
                                        : NumberFormat::BuiltIn(static_cast<int>(id())));
  };
  ReadXml(zip, part, open, [&](std::string_view name, const std::string&) {
    if (name == "cellXfs") of_cells = false;
  });
  return styles;
}

std::vector<std::string> ReadStrings(const ZipArchive& zip, const std::string& part,
                                     const CsvWriter& csv) {
  constexpr int64_t kBytesAString = sizeof(std::string);
  std::vector<std::string> strings;
  RichText text;
  int64_t bytes = 0;
  ReadXml(
      zip, part, [](const XmlElement&) {},
      [&](std::string_view name, const std::string& run) {
        csv.RequireRoom(bytes += std::ssize(run) + (name == "si" ? kBytesAString : 0));
        text.Close(name, run);
        if (name == "si") strings.push_back(text.Take());
      });
  return strings;
}

}  // namespace

Workbook::Workbook(const std::string& path, const CsvWriter& csv) : zip(ZipArchive::From(path)) {
  const std::string part = WorkbookPart(*zip);
  const std::map<std::string, Relation> relations = RelationsOf(*zip, part);
  ReadXml(*zip, part, [&](const XmlElement& element) {
    if (element.name == "workbookPr" && IsSet(element["date1904"])) counts_from_1904 = true;
    if (element.name == "calcPr") needs_calculating = IsSet(element["fullCalcOnLoad"]);
    if (element.name != "sheet") return;
    const auto found = relations.find(std::string(element["id"]));
    if (found == relations.end() || found->second.type != "worksheet") return;
    sheets.push_back({UnescapedCell(element["name"]), found->second.part,
                      element["state"] == "hidden" || element["state"] == "veryHidden"});
  });
  if (sheets.empty()) Fail("it is an Office file with no sheet of cells");
  if (const std::string own = PartOfType(relations, "styles"); !own.empty())
    styles = ReadStyles(*zip, own);
  if (const std::string own = PartOfType(relations, "sharedStrings"); !own.empty())
    strings = ReadStrings(*zip, own, csv);
}

void RichText::Close(std::string_view element, const std::string& text) {
  if (element == "rPh") text_.resize(last_run_);
  if (element != "t") return;
  last_run_ = text_.size();
  text_ += text;
}

std::string RichText::Take() {
  last_run_ = 0;
  return UnescapedCell(std::exchange(text_, {}));
}

size_t IndexIn(std::string_view text, size_t end, std::string_view what) {
  size_t index = end;
  if (std::from_chars(text.begin(), text.end(), index).ptr != text.end() || index >= end)
    Fail("it is damaged: it refers to a {} {}, which there is not", what, Shown(text));
  return index;
}

}  // namespace lamina
