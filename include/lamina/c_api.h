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

#ifdef __cplusplus
}
#endif
