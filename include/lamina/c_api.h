/* lamina::Predictor for C, and for any language that can call it. */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTNEXTLINE(modernize-use-using, readability-identifier-naming): this is C. */
typedef struct lamina_model lamina_model;

/* Why this thread's last call failed. */
const char* lamina_last_error(void);

/* Loads a plugin, as `--plugin` does, so that models with its layers can be opened. Call it before
   any other thread uses Lamina. Loading a file again does nothing. Returns 0, or -1 if it fails. */
int lamina_load_plugin(const char* path);

/* `device` is "cpu", "gpu", "gpu:N" or "auto"; NULL is the CPU. Returns NULL if it fails. */
lamina_model* lamina_open(const char* path, const char* device);
void lamina_close(lamina_model* model);

/* The numbers in one row. */
int64_t lamina_input_size(const lamina_model* model);
int64_t lamina_output_size(const lamina_model* model);
/* Each is NULL past the last, and lasts as long as the model. The columns are those of a table. */
const char* lamina_class_name(const lamina_model* model, int64_t index);
const char* lamina_column_name(const lamina_model* model, int64_t index);

/* Both write rows * lamina_output_size() numbers, and return 0, or -1 if they fail. Several threads
   may call them on one model. `input` is raw rows, one after another. */
int lamina_predict(const lamina_model* model, const float* input, int64_t rows, float* output);
/* `cells` has rows * columns texts, a row after another, under `names`. NULL is a missing value. */
int lamina_predict_rows(const lamina_model* model, const char* const* names, int64_t columns,
                        const char* const* cells, int64_t rows, float* output);

/* A model may have several inputs and outputs. Each name is NULL past the last. */
const char* lamina_input_name(const lamina_model* model, int64_t index);
const char* lamina_output_name(const lamina_model* model, int64_t index);
/* The numbers in one row of that input or output, or -1 if there is none of that name. */
int64_t lamina_named_input_size(const lamina_model* model, const char* name);
int64_t lamina_named_output_size(const lamina_model* model, const char* name);

/* NOLINTBEGIN(modernize-use-using, readability-identifier-naming, performance-enum-size) */
typedef enum {
  LAMINA_FLOAT32,
  LAMINA_FLOAT64,
  LAMINA_INT32,
  LAMINA_INT64,
  LAMINA_UINT8
} lamina_dtype;

typedef struct {
  const char* name;
  lamina_dtype dtype;
  const void* data; /* Raw rows, one after another. */
} lamina_input;

typedef struct {
  const char* name;
  float* data; /* Room for rows * lamina_named_output_size() numbers. */
} lamina_output;
/* NOLINTEND(modernize-use-using, readability-identifier-naming, performance-enum-size) */

/* Takes all of the model's inputs, in any order, and writes the outputs that are asked for. It
   returns as lamina_predict does. */
int lamina_predict_named(const lamina_model* model, const lamina_input* inputs, int64_t input_count,
                         int64_t rows, const lamina_output* outputs, int64_t output_count);

#ifdef __cplusplus
}
#endif
