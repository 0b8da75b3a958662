// Seeded random problems and recipes, small and with odd sizes.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>

#include "rewrite/schedule.h"

namespace tunerd::rewrite {

struct DrawnRewrite {
  v1::Problem problem;
  v1::Recipe recipe;
  Schedule schedule;
};

class RandomRewrites {
 public:
  explicit RandomRewrites(uint64_t seed) : random_(seed) {}

  // Canonical. Now and then a tensor has gaps or a poor alignment.
  v1::Problem NextProblem();
  // With any recipe that applies, sensible or not, and IsAffordable.
  DrawnRewrite Next();

  int Between(int least, int most);

 private:
  bool OneIn(int count) { return Between(1, count) == 1; }
  template <typename T>
  T Among(std::initializer_list<T> values) {
    return values.begin()[random_() % values.size()];
  }
  v1::Problem PackedProblem();
  void Loosen(v1::Layout layout, int element_bytes, v1::Tensor& tensor);
  v1::Recipe RecipeFor(const v1::Problem& problem);

  std::mt19937_64 random_;
};

// Whether the reference can compute the whole inner problem in a moment.
bool IsAffordable(const Schedule& schedule);

}  // namespace tunerd::rewrite
