#include <pthread.h>

#include "base/unicode.h"
#include "lamina/error.h"
#include "lamina/registry.h"
#include "lamina/version.h"
#include "python/call.h"

namespace lamina::python {
namespace {

// They last as long as the process.
nb::handle error_class, run_error_class, warning_class;

void Translate(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const RunError& error) {
    PyErr_SetObject(run_error_class.ptr(), ToStr(error.what()).ptr());
  } catch (const Error& error) {
    PyErr_SetObject(error_class.ptr(), ToStr(error.what()).ptr());
  }
}

void Bind(nb::module_& module) {
  nb::set_leak_warnings(false);  // A notebook keeps its models to the end.
  const nb::module_ errors = nb::module_::import_("lamina._errors");
  error_class = nb::getattr(errors, "Error").release();
  run_error_class = nb::getattr(errors, "RunError").release();
  warning_class = nb::getattr(errors, "LaminaWarning").release();
  nb::register_exception_translator(Translate);
  // A child of fork has none of its parent's threads, for which OpenMP would wait for ever.
  pthread_atfork(nullptr, nullptr, [] { SetThreads(1); });

  module.attr("version") = LAMINA_VERSION;
  module.def("set_threads", SetThreads);
  module.def("threads", Threads);
  module.def("load_plugin", [](const std::filesystem::path& path) {
    Call().Run("cpu", [&] { LoadPlugin(path); });
  });
  BindFrames(module);
  BindModels(module);
  BindTraining(module);
  BindFit(module);
}

}  // namespace

nb::str ToStr(const std::string& text) {
  const std::string mended = MendUtf8(text);
  return nb::str(mended.data(), mended.size());
}

nb::handle WarningClass() { return warning_class; }

}  // namespace lamina::python

NB_MODULE(_core, module) { lamina::python::Bind(module); }  // NOLINT: it is nanobind's macro.
