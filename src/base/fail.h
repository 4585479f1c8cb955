// Throwing errors that say where they happened.
#pragma once

#include <fmt/format.h>

#include <exception>
#include <new>
#include <string_view>
#include <utility>

#include "lamina/error.h"

namespace lamina {

template <class... Args>
[[noreturn]] void Fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void FailRun(fmt::format_string<Args...> format, Args&&... args) {
  throw RunError(fmt::format(format, std::forward<Args>(args)...));
}

// Runs `work`, and puts `place` in front of the message of whatever it throws. An exception that is
// not Lamina's own comes from a user's code or a library, and counts as a failed run.
template <class Work>
decltype(auto) At(std::string_view place, const Work& work) {
  try {
    return work();
  } catch (const RunError& error) {
    FailRun("{}: {}", place, error.what());
  } catch (const Error& error) {
    Fail("{}: {}", place, error.what());
  } catch (const std::bad_alloc&) {
    FailRun("{}: out of memory", place);
  } catch (const std::exception& error) {
    FailRun("{}: {}", place, error.what());
  } catch (...) {
    FailRun("{}: an exception of unknown type was thrown", place);
  }
}

}  // namespace lamina
