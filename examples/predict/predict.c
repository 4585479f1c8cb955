#include <lamina/c_api.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  const char* names[] = {"signed up", "plan", "monthly fee", "calls to support", "paperless"};
  const char* cells[] = {"2024-03-17", "basic", "27,50", "4", "yes"};
  lamina_model* model = lamina_open(argc > 1 ? argv[1] : "runs/customers/model.safetensors", NULL);
  float* chances = malloc(lamina_output_size(model) * sizeof(float));
  const int failed = model == NULL || lamina_predict_rows(model, names, 5, cells, 1, chances) != 0;
  if (failed) fprintf(stderr, "%s\n", lamina_last_error());
  for (int c = 0; !failed && lamina_class_name(model, c) != NULL; ++c) {
    printf("%s %.4f\n", lamina_class_name(model, c), chances[c]);
  }
  free(chances);
  lamina_close(model);
  return failed ? 2 : 0;
}
