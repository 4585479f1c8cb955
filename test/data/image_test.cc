#include "data/image/image.h"

#include <fmt/format.h>
#include <png.h>

#include <cstdio>
// It needs <cstdio>.
#include <jpeglib.h>

#include "lamina/predictor.h"
#include "support/fixtures.h"
#include "train/planned_job.h"

namespace lamina::test {
namespace {

// Every byte of every sample is `value`, and so is the palette's every colour.
void WritePng(const fs::path& path, int colour_type, int depth, uint8_t value, int height = 6,
              int width = 6, bool interlaced = false) {
  fs::create_directories(fs::absolute(path).parent_path());
  FILE* file = std::fopen(path.c_str(), "wb");
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  png_init_io(png, file);
  png_set_IHDR(png, info, width, height, depth, colour_type,
               interlaced ? PNG_INTERLACE_ADAM7 : PNG_INTERLACE_NONE, 0, 0);
  const std::vector<png_color> palette(256, {value, value, value});
  if (colour_type == PNG_COLOR_TYPE_PALETTE) png_set_PLTE(png, info, palette.data(), 1 << depth);
  std::vector<uint8_t> row(8 * width, value);
  std::vector<png_bytep> rows(height, row.data());
  png_set_rows(png, info, rows.data());
  png_write_png(png, info, 0, nullptr);
  png_destroy_write_struct(&png, &info);
  std::fclose(file);
}

// 32 rows of 64, black but for a white quarter at the top left.
std::string Jpeg(J_COLOR_SPACE colours, int components, uint8_t orientation) {
  jpeg_compress_struct info{};
  jpeg_error_mgr errors{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&info, &bytes, &size);
  info.image_height = 32;
  info.image_width = 64;
  info.input_components = components;
  info.in_color_space = colours;
  jpeg_set_defaults(&info);
  info.restart_in_rows = 1;
  jpeg_start_compress(&info, TRUE);
  const std::vector<uint8_t> exif{'E', 'x', 'i',         'f', 0, 0,    'I', 'I', 42, 0, 8,
                                  0,   0,   0,           1,   0, 0x12, 1,   3,   0,  1, 0,
                                  0,   0,   orientation, 0,   0, 0,    0,   0,   0,  0};
  jpeg_write_marker(&info, JPEG_APP0 + 1, exif.data(), exif.size());
  while (info.next_scanline < 32) {
    std::vector<uint8_t> row(64 * components);
    if (info.next_scanline < 16) std::fill_n(row.begin(), row.size() / 2, 255);
    uint8_t* rows = row.data();
    jpeg_write_scanlines(&info, &rows, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string jpeg(reinterpret_cast<char*>(bytes), size);
  std::free(bytes);
  return jpeg;
}

std::vector<int> Read(const fs::path& path, const ImageFit& fit) {
  std::vector<uint8_t> planes(fit.shape.size());
  ReadImage(path, fit, DType::kUInt8, planes.data());
  return {planes.begin(), planes.end()};
}

using Images = FolderTest;

TEST_F(Images, EveryKindOfPngIsTheSameGrey) {
  for (const auto& [type, depth] : std::vector<std::pair<int, int>>{{PNG_COLOR_TYPE_GRAY, 8},
                                                                    {PNG_COLOR_TYPE_GRAY, 16},
                                                                    {PNG_COLOR_TYPE_GA, 8},
                                                                    {PNG_COLOR_TYPE_PALETTE, 2},
                                                                    {PNG_COLOR_TYPE_PALETTE, 8},
                                                                    {PNG_COLOR_TYPE_RGB, 16},
                                                                    {PNG_COLOR_TYPE_RGBA, 8},
                                                                    {PNG_COLOR_TYPE_RGBA, 16}}) {
    WritePng("a.png", type, depth, 128, 9, 13, depth == 8);
    for (const Shape& shape : {Shape{3, 4, 4}, Shape{1, 20, 30}}) {
      EXPECT_THAT(Read("a.png", {.shape = shape, .rules = kReleasedImageRules}), testing::Each(128))
          << type << " " << depth;
      const bool half_clear = (type & PNG_COLOR_MASK_ALPHA) != 0;
      const Blob planes(shape);
      ReadImage("a.png", {shape}, planes.dtype(), planes.raw());
      EXPECT_THAT(planes.ToVector<float>(),
                  testing::Each(testing::FloatNear(half_clear ? 191 : 128, depth == 16 ? 0.3 : 0)))
          << type << " " << depth;
    }
  }
}

TEST_F(Images, AJpegStandsAsItsExifSays) {
  const std::vector<int> white_corner{0, 1, 3, 2,
                                      0, 1, 3, 2};  // In reading order, for each orientation.
  for (const auto& [colours, components] :
       {std::pair(JCS_RGB, 3), std::pair(JCS_GRAYSCALE, 1), std::pair(JCS_CMYK, 4)}) {
    for (uint8_t orientation = 1; orientation <= 8; ++orientation) {
      WriteBytes("a.png",
                 Jpeg(colours, components, orientation));  // The content decides, and not the name.
      EXPECT_EQ(ReadImage("a.png").width, orientation > 4 ? 32 : 64);
      const std::vector<int> corners = Read("a.png", {.shape = {1, 2, 2}, .stretch = true});
      EXPECT_EQ(std::ranges::max_element(corners) - corners.begin(), white_corner[orientation - 1])
          << int{orientation};
    }
  }
}

TEST_F(Images, OnlyTheFirstExifCountsAndStrayBytesInAScanAreDamage) {
  std::string jpeg = Jpeg(JCS_RGB, 3, 6);
  const std::string upright = Jpeg(JCS_RGB, 3, 1);
  jpeg.insert(jpeg.find("\xFF\xDB"), upright.substr(upright.find("\xFF\xE1"), 36));
  EXPECT_EQ(DecodeJpeg(jpeg, 0).orientation, 6);
  jpeg.insert(jpeg.find("\xFF\xD0"), 40, 'x');
  EXPECT_THAT(ErrorOf([&] { DecodeJpeg(jpeg, 0); }), HasSubstr("damaged"));
}

TEST_F(Images, TheMiddleIsCutOut) {
  Image ramp;
  ramp.Allocate(2, 8);
  for (size_t i = 0; i < ramp.pixels.size(); ++i) ramp.pixels[i] = i / 3 % 8 * 10 + i % 3;
  EXPECT_THAT(ScaleAndCut(ramp, 2, 8, {3, 1, 2}), ElementsAre(30, 40, 31, 41, 32, 42));
  EXPECT_THAT(ScaleAndCut(ramp, 1, 4, {3, 1, 2}), ElementsAre(25, 45, 26, 46, 27, 47));
}

class ImageFolders : public DeviceTest {
 protected:
  // Five dark images and five light ones, of many sizes.
  static Job FolderJob(const std::vector<std::string>& overrides = {}) {
    for (int i = 0; i < 10; ++i) {
      WritePng(
          fmt::format("pics/{}/{}.{}", i < 5 ? "dark one" : "light", i, i % 2 == 0 ? "png" : "PNG"),
          PNG_COLOR_TYPE_RGB, 8, i < 5 ? 10 + i : 200 + i, 5 + i, 12 - i);
    }
    WriteBytes("pics/light/.hidden.png", "");
    WriteBytes("job.conf", R"(train_steps: 30 updater { type: kAdam learning_rate { base_lr: 0.1 } }
      neuralnet {
        layer { name: "data" type: kImageFolderInput include: kTrain store_conf { path: "pics" shape: [3, 4, 4] batchsize: 4 mean_value: 128 std_value: 128 } }
        layer { name: "data" type: kImageFolderInput include: kTest store_conf { path: "pics" batchsize: 3 mean_value: 128 std_value: 128 } }
        layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 2 } }
        layer { name: "loss" type: kSoftmaxLoss } })");
    return Job::FromFile("job.conf", overrides);
  }
};
LAMINA_ON_EACH_DEVICE(ImageFolders);

TEST_P(ImageFolders, TrainAndPredictByClassName) {
  EXPECT_EQ(TrainHere(FolderJob()).scores.at(Phase::kTest).values.at("accuracy"), 1);
  fs::rename("runs/job/model.safetensors", "model");
  EXPECT_THAT(Lamina("predict model pics/light/7.PNG").out,
              testing::StartsWith("prediction,p_dark one,p_light\nlight,"));
  EXPECT_THAT(
      Lamina("predict model pics --id file").out,
      Mentions("file,prediction,", "\npics/dark one/4.png,dark one,", "\npics/light/9.PNG,light,"));
  // A set with one class keeps the model's numbers.
  fs::remove_all("pics/dark one");
  EXPECT_EQ(lamina::Test("model", {GetParam(), "pics"}).values.at("accuracy"), 1);
  fs::rename("pics/light", "pics/Light");
  EXPECT_THAT(ErrorOf([&] {
                lamina::Test("model", {GetParam(), "pics"});
              }),
              Mentions("no class \"Light\"", "did you mean \"light\""));
}

TEST_P(ImageFolders, ListsAndStreamsGiveTheSameModel) {
  const NamedBlobs expected = WeightsOf(TrainHere(FolderJob()).model);
  EXPECT_TRUE(Near(WeightsOf(TrainHere(FolderJob({"layer.data.store_conf.stream=true"})).model),
                   expected, 0));
  for (const auto& [form, head] :
       {std::pair("{0}/{1} {2}\n", ""), std::pair("\"{0}/{1}\",{0}\r\n", "file,label\r\n"),
        std::pair("{0}/{1}\t{0}\n\n", "# A note\n")}) {
    std::string list = head;
    for (int i = 0; i < 10; ++i) {
      list += fmt::format(fmt::runtime(form), i < 5 ? "dark one" : "light",
                          fmt::format("{}.{}", i, i % 2 == 0 ? "png" : "PNG"), i / 5);
    }
    WriteBytes("pics/.list", list);
    EXPECT_TRUE(
        Near(WeightsOf(TrainHere(FolderJob({"layer.data.store_conf.path=pics/.list"})).model),
             expected, 0))
        << list;
  }
}

TEST_P(ImageFolders, BadFilesAreAllNamedOrElseSkipped) {
  const NamedBlobs expected = WeightsOf(TrainHere(FolderJob()).model);
  const std::string jpeg = Jpeg(JCS_RGB, 3, 1);
  WriteBytes("pics/dark one/1a.jpg", "");
  WriteBytes("pics/light/0.JPEG", jpeg.substr(0, jpeg.size() - 20));
  WriteBytes("pics/light/8a.png", ReadBytes("pics/light/8.png").substr(0, 50));
  EXPECT_THAT(ErrorOf([&] { PlannedJob(FolderJob(), {GetParam()}); }),
              Mentions("3 of 13", "1a.jpg: the file is empty", "0.JPEG: the JPEG is damaged",
                       "8a.png: the PNG is damaged", "skip_bad"));
  for (const std::string stream : {"false", "true"}) {
    const Job job = FolderJob(
        {"layer.data.image_conf.skip_bad=true", "layer.data.store_conf.stream=" + stream});
    EXPECT_TRUE(Near(WeightsOf(TrainHere(job).model), expected, 0));
  }
}

}  // namespace
}  // namespace lamina::test
