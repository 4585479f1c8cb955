#include "formats/xml.h"

#include <expat.h>

#include <exception>
#include <memory>

#include "base/fail.h"

namespace lamina {
namespace {

std::string_view LocalName(std::string_view name) { return name.substr(name.find(':') + 1); }

struct XmlReader {
  // An exception must not pass through Expat, which is C.
  static void Run(void* self, const auto& work) {
    XmlReader& reader = *static_cast<XmlReader*>(self);
    try {
      if (!reader.failure) work(reader);
    } catch (...) {
      reader.failure = std::current_exception();
      XML_StopParser(reader.parser, XML_FALSE);
    }
  }

  static void Open(void* self, const char* name, const char** attributes) {
    constexpr int kDeepest = 256;
    Run(self, [&](XmlReader& reader) {
      if (++reader.depth > kDeepest) Fail("its XML nests over {} deep", kDeepest);
      reader.text.clear();
      reader.open({LocalName(name), attributes});
    });
  }

  static void Close(void* self, const char* name) {
    Run(self, [&](XmlReader& reader) {
      --reader.depth;
      if (reader.close) reader.close(LocalName(name), reader.text);
      reader.text.clear();
    });
  }

  static void AddText(void* self, const char* piece, int length) {
    constexpr size_t kLongest = 16 << 20;
    Run(self, [&](XmlReader& reader) {
      if (reader.text.append(piece, length).size() > kLongest) Fail("it has a text of over 16 MB");
    });
  }

  XML_Parser parser;
  const std::function<void(const XmlElement&)>& open;
  const std::function<void(std::string_view, const std::string&)>& close;
  std::string text{};
  int depth = 0;
  std::exception_ptr failure{};
};

}  // namespace

std::string_view XmlElement::operator[](std::string_view attribute) const {
  for (const char** pair = attributes; *pair != nullptr; pair += 2) {
    if (LocalName(pair[0]) == attribute) return pair[1];
  }
  return {};
}

void ReadXml(const ZipArchive& zip, const std::string& member,
             const std::function<void(const XmlElement&)>& open,
             const std::function<void(std::string_view, const std::string&)>& close) {
  const std::unique_ptr<XML_ParserStruct, decltype(&XML_ParserFree)> parser(
      XML_ParserCreate(nullptr), XML_ParserFree);
  if (!parser) throw std::bad_alloc();
  XmlReader reader{parser.get(), open, close};
  XML_SetUserData(parser.get(), &reader);
  XML_SetElementHandler(parser.get(), XmlReader::Open, XmlReader::Close);
  XML_SetCharacterDataHandler(parser.get(), XmlReader::AddText);
  // An empty piece is the last.
  const auto parse = [&](std::string_view piece) {
    const XML_Status status = XML_Parse(parser.get(), piece.data(), static_cast<int>(piece.size()),
                                        piece.empty() ? 1 : 0);
    if (reader.failure) std::rethrow_exception(reader.failure);
    if (status != XML_STATUS_OK)
      Fail("its part {} is damaged: {}", member, XML_ErrorString(XML_GetErrorCode(parser.get())));
    return true;
  };
  zip.Read(member, parse);
  parse("");
}

}  // namespace lamina
