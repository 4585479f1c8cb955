#include <gtest/gtest.h>

#include "base/text.h"

namespace lamina::test {
namespace {

TEST(Suggest, OffersOnlyCloseNamesOutOfMany) {
  const std::vector<std::string> many{"alpha", "beta",  "gamma",  "delta",        "epsilon",
                                      "zeta",  "theta", "lambda", "learning_rate"};
  EXPECT_EQ(Suggest("gama", many), "; did you mean \"gamma\"?");
  EXPECT_EQ(Suggest("learning", many), "; the nearest are: learning_rate");
  EXPECT_EQ(Suggest("optimizer", many), "");
  EXPECT_EQ(Suggest("optimizer", {"alpha", "beta"}), "; the choices are: beta, alpha");
}

}  // namespace
}  // namespace lamina::test
