// A way in to each parser, for libFuzzer and for the test that replays test/fuzz/corpus.
#pragma once

#include <functional>
#include <map>
#include <string>

namespace lamina::test {

// Each reads the bytes as a file of its kind, in the working directory. It may throw Error; any
// other end but a return is a fault.
const std::map<std::string, std::function<void(const std::string&)>>& FuzzTargets();

}  // namespace lamina::test
