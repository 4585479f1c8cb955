// What the files of lamina._core share. python/lamina/_core.pyi describes the module.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "lamina/blob.h"
#include "lamina/driver.h"

namespace lamina::python {

namespace nb = nanobind;

using Array = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

// These two share the memory, and keep it alive.
Blob ToBlob(const Array& array);
nb::object ToArray(const Blob& blob);

// What is not UTF-8, as a path may be, is replaced.
nb::str ToStr(const std::string& text);

// By phase, and then by name.
nb::dict ScoresOf(const TrainResult& result);

nb::handle WarningClass();

void BindFrames(nb::module_& module);
void BindModels(nb::module_& module);
void BindTraining(nb::module_& module);
void BindFit(nb::module_& module);

}  // namespace lamina::python
