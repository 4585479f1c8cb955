#pragma once

#include <zip.h>

#include <map>
#include <string>

namespace lamina::test {

// A zip file with these members, by their names.
inline void WriteZip(const std::string& path, const std::map<std::string, std::string>& members) {
  zip_t* zip = zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  for (const auto& [name, bytes] : members)
    zip_file_add(zip, name.c_str(), zip_source_buffer(zip, bytes.data(), bytes.size(), 0), 0);
  zip_close(zip);
}

// A workbook of one sheet, from the XML of its three parts that hold data.
inline void WriteXlsx(const std::string& path, const std::string& sheet,
                      const std::string& strings = "<sst/>", const std::string& styles = "<s/>") {
  WriteZip(path, {{"_rels/.rels",
                   R"(<r><Relationship Type="/officeDocument" Target="xl/book.xml"/></r>)"},
                  {"xl/book.xml", R"(<workbook><sheet name="One" r:id="a"/></workbook>)"},
                  {"xl/_rels/book.xml.rels",
                   R"(<r><Relationship Id="a" Type="/worksheet" Target="sheet.xml"/>
                         <Relationship Id="b" Type="/sharedStrings" Target="/xl/strings.xml"/>
                         <Relationship Id="c" Type="/styles" Target="../xl/styles.xml"/></r>)"},
                  {"xl/sheet.xml", sheet},
                  {"xl/strings.xml", strings},
                  {"xl/styles.xml", styles}});
}

}  // namespace lamina::test
