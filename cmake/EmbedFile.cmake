# A script that writes a C++ source, OUTPUT, in which NAMESPACE::FUNCTION returns the bytes of the file INPUT.
file(READ ${INPUT} hex HEX)
string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
file(WRITE ${OUTPUT} "#include <string_view>
namespace ${NAMESPACE} {
std::string_view ${FUNCTION}() {
  static const char kBytes[] = \"${escaped}\";
  return {kBytes, sizeof kBytes - 1};
}
}
")
