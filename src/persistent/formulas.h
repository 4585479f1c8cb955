#pragma once

#include <map>
#include <memory>
#include <vector>

#include "formula/graph.h"
#include "persistent/builder.h"

namespace lamina::persistent {

// Adds a formula to a Builder's net. Each reduction along a row becomes an instruction, and so does
// each result. An instruction computes again the element-wise values that it needs.
class FormulaLowering {
 public:
  // The formula's first inputs are the sources, and the next ones the params and constants.
  FormulaLowering(Builder& net, std::shared_ptr<const formula::Graph> graph,
                  std::vector<Value> sources, std::vector<Param> params);

  // Whether all that these need has the shape of one whole row or of one number, and fits the
  // kernel's registers.
  static bool Suits(const std::vector<formula::Value>& values);

  // `gradients` has one for each source and then each param, as formula::Gradients gives them.
  // Their seed is the input `seed_index`.
  Value AddLayer(formula::Value result, const std::vector<formula::Value>& gradients,
                 int seed_index);
  // The metrics are numbered from `first_metric`. Here the gradients have no input as a seed.
  void AddLoss(const std::vector<formula::Value>& metrics, int first_metric,
               const std::vector<formula::Value>& gradients);

 private:
  struct Compiled {
    Expression expression;
    Assembler::Uses uses;
  };

  Compiled Compile(formula::Value value, Expression::Use use);
  Matrix MatrixOf(formula::Value leaf);
  Matrix Store(formula::Value value, Expression::Use use);
  void Append(formula::Value value, const Output& output);
  void AppendGradients(const std::vector<formula::Value>& gradients);

  Builder* net_;
  std::shared_ptr<const formula::Graph> graph_;  // Kept until the backward pass has been added.
  std::vector<Value> sources_;
  std::vector<Param> params_;
  std::map<int64_t, Matrix> seed_;    // By its input's index.
  std::map<int, Matrix> reductions_;  // By node.
};

}  // namespace lamina::persistent
