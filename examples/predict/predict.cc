#include <lamina/error.h>
#include <lamina/predictor.h>

#include <cstdio>

int main(int argc, char** argv) try {
  const lamina::Predictor model(argc > 1 ? argv[1] : "runs/customers/model.safetensors");
  const lamina::Blob chances =
      model.PredictRows({"signed up", "plan", "monthly fee", "calls to support", "paperless"},
                        {{"2024-03-17", "basic", "27,50", "4", "yes"}});
  for (size_t c = 0; c < model.class_names().size(); ++c) {
    std::printf("%s %.4f\n", model.class_names()[c].c_str(), chances.data<float>()[c]);
  }
} catch (const lamina::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
