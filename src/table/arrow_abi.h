// The structs of Apache Arrow's C stream interface, which fixes their layouts.
#pragma once

#include <cstdint>

namespace lamina::arrow_abi {

struct Schema {
  const char *format, *name, *metadata;
  int64_t flags, child_count;
  Schema **children, *dictionary;
  void (*release)(Schema*);
  void* producers_own;
};

struct Array {
  int64_t length, null_count, offset, buffer_count, child_count;
  const void** buffers;
  Array **children, *dictionary;
  void (*release)(Array*);
  void* producers_own;
};

struct Stream {
  int (*get_schema)(Stream*, Schema*);
  int (*get_next)(Stream*, Array*);
  const char* (*get_last_error)(Stream*);
  void (*release)(Stream*);
  void* producers_own;
};

}  // namespace lamina::arrow_abi
