// Properties of the key and of Select, over random problems and rankings.

#include <rapidcheck.h>

#include "conv/key.h"
#include "conv/problem.h"
#include "conv/select.h"
#include "tests/support/support.h"

namespace tunerd {
namespace {

int Between(int least, int most) {
  return *rc::gen::resize(100, rc::gen::inRange(least, most + 1));
}

// Every field has few values, so that two draws often differ in one alone.
v1::Problem ProblemFrom(const std::vector<int>& draws) {
  size_t next = 0;
  const auto draw = [&](int count) { return draws[next++] % count; };
  v1::Problem p;
  p.set_api(static_cast<v1::Api>(1 + draw(2)));
  p.set_pass(static_cast<v1::Pass>(1 + draw(3)));
  p.set_dtype(static_cast<v1::DataType>(1 + draw(4)));
  if (draw(2) == 0 && p.dtype() == v1::DATA_TYPE_F16)
    p.set_compute_type(v1::DATA_TYPE_F16);
  p.set_mode(static_cast<v1::Mode>(1 + draw(2)));
  p.set_layout(static_cast<v1::Layout>(1 + draw(2)));
  const int64_t groups = 1 + draw(2);
  const int64_t inputs = 1 + draw(2);
  p.mutable_x()->add_dims(1 + draw(2));
  p.mutable_x()->add_dims(groups * inputs);
  p.mutable_w()->add_dims(groups * (1 + draw(2)));
  p.mutable_w()->add_dims(inputs);
  for (int axes = 1 + draw(3); axes > 0; --axes) {
    const int64_t kernel = 1 + draw(2);
    p.add_dilation(1 + draw(2));
    p.mutable_w()->add_dims(kernel);
    p.mutable_x()->add_dims(2 * kernel - 1 + draw(2));
    p.add_pad_before(draw(2));
    p.add_pad_after(draw(2));
    p.add_stride(1 + draw(2));
  }
  for (v1::Tensor* t : {p.mutable_x(), p.mutable_w(), p.mutable_y()}) {
    t->set_alignment(8 << draw(3));
  }
  if (draw(3) == 0) {
    for (const int64_t stride : PackedStrides(p.x().dims(), p.layout())) {
      p.mutable_x()->add_strides(2 * stride);
    }
  }
  return p;
}

std::vector<int> Draws() {
  std::vector<int> draws(40);
  for (int& draw : draws) draw = Between(0, 11);
  return draws;
}

TEST(KeyProperties, KeysAreEqualExactlyWhenTheCanonicalProblemsAre) {
  EXPECT_TRUE(rc::check([] {
    const std::vector<int> draws = Draws();
    const v1::Problem a = Canonicalize(ProblemFrom(draws)).value();
    for (size_t i = 0; i < draws.size(); ++i) {
      std::vector<int> changed = draws;
      ++changed[i];
      const v1::Problem b = Canonicalize(ProblemFrom(changed)).value();
      RC_ASSERT((ProblemKey(a) == ProblemKey(b)) ==
                (a.DebugString() == b.DebugString()));
    }
  }));
}

TEST(KeyProperties, EverySpellingOfAProblemHasOneKey) {
  EXPECT_TRUE(rc::check([] {
    const v1::Problem canonical = Canonicalize(ProblemFrom(Draws())).value();
    v1::Problem other = canonical;
    other.set_layout(static_cast<v1::Layout>(Between(0, 3)));
    other.set_groups(Between(0, 1) * canonical.groups());
    for (v1::Tensor* t :
         {other.mutable_x(), other.mutable_w(), other.mutable_y()}) {
      if (t->alignment() == kMaxAlignment) t->set_alignment(Between(0, 2) * 16);
      for (int i = 0; i < t->dims_size(); ++i) {
        if (t->dims(i) == 1) t->set_strides(i, Between(0, 99));
      }
    }
    if (Between(0, 1) == 0) other.mutable_y()->clear_dims();
    RC_ASSERT(Canonicalize(other).value().DebugString() ==
              canonical.DebugString());
  }));
}

TEST(KeyProperties, TheDeviceAndTheCudnnCount) {
  std::set<std::string> keys;
  for (const char* text : {"", "device { name: 'a' }", "device { sm_count: 1 }",
                           "device { compute_capability: 1 }",
                           "cudnn { version: 1 }", "cudnn { cuda_major: 1 }"}) {
    EXPECT_TRUE(keys.insert(FullKey(Parse<v1::Key>(text))).second) << text;
  }
}

TEST(SelectProperties, NeverBreaksAConstraintOrPassesOverAnEarlierFit) {
  EXPECT_TRUE(rc::check([] {
    const auto coin = [] { return Between(0, 1) == 1; };
    v1::Entry entry;
    *entry.mutable_key()->mutable_problem() = Parse<v1::Problem>(
        "api: API_GRAPH pass: PASS_FWD compute_type: DATA_TYPE_F16");
    v1::Constraints constraints;
    const int limit = Between(0, 4);
    if (limit < 4)
      constraints.set_max_workspace_bytes(uint64_t{1} << 31 << limit);
    constraints.set_deterministic(coin());
    constraints.set_no_tf32(coin());
    constraints.set_allow_f32_compute(coin());
    auto denial = Parse<v1::Denial>("api: API_GRAPH pass: PASS_FWD");
    denial.set_kernel(Between(0, 12));

    std::vector<int64_t> expected;
    for (int index = Between(0, 12); index > 0; --index) {
      const int size = Between(0, 3);
      const bool nondeterministic = coin();
      const bool tf32 = coin();
      const bool f32 = coin();
      v1::Candidate& candidate = *entry.add_ranking();
      candidate.mutable_choice()->mutable_engine()->set_index(index);
      candidate.mutable_choice()->set_compute_type(f32 ? v1::DATA_TYPE_F32
                                                       : v1::DATA_TYPE_F16);
      candidate.set_workspace_bytes(uint64_t{1} << 31 << size);
      candidate.mutable_notes()->set_nondeterministic(nondeterministic);
      candidate.mutable_notes()->set_tf32(tf32);
      const bool barred = size > limit || index == denial.kernel() ||
                          (nondeterministic && constraints.deterministic()) ||
                          (tf32 && constraints.no_tf32()) ||
                          (f32 && !constraints.allow_f32_compute());
      if (!barred) expected.push_back(index);
    }
    std::vector<int64_t> selected;
    for (const v1::Candidate* candidate :
         Select(entry, constraints, {denial})) {
      selected.push_back(candidate->choice().engine().index());
    }
    RC_ASSERT(selected == expected);
  }));
}

TEST(BuiltInDenials, BarSomeEnginesOnlyOnOneComputeCapability) {
  const auto denied = [](const char* pass, int engine, int gpu, int cudnn) {
    v1::Key key;
    key.mutable_device()->set_compute_capability(gpu);
    key.mutable_cudnn()->set_version(cudnn);
    *key.mutable_problem() = CanonicalProblem(
        absl::StrCat("dtype: DATA_TYPE_F16 pass: ", pass,
                     " x { dims: [1, 1, 2, 2] } w { dims: [1, 1, 2, 2] }"));
    v1::Choice choice;
    choice.mutable_engine()->set_index(engine);
    // Another GPU's list changes nothing.
    return FindDenial(key, choice, BuiltInDenials(120)) != nullptr;
  };
  EXPECT_TRUE(denied("PASS_FWD", 58, 120, 92300));
  EXPECT_FALSE(denied("PASS_FWD", 58, 120, 92200));
  EXPECT_FALSE(denied("PASS_FWD", 58, 90, 92300));
  EXPECT_FALSE(denied("PASS_FWD", 63, 120, 92300));
  EXPECT_TRUE(denied("PASS_DGRAD", 63, 120, 92500));
  EXPECT_TRUE(denied("PASS_WGRAD", 63, 120, 92500));
  EXPECT_FALSE(denied("PASS_FWD", 5, 86, 92300));
  EXPECT_TRUE(denied("PASS_FWD", 5, 86, 92301));
  EXPECT_FALSE(denied("PASS_FWD", 5, 86, 92400));
  EXPECT_FALSE(denied("PASS_FWD", 5, 90, 92301));
  EXPECT_EQ(BuiltInDenials(86).size(), BuiltInDenials().size() + 1);
}

TEST(BuiltInDenials, BarEngine23In3dWhereItIsKnownToBeWrong) {
  const auto denied = [](const char* pass, const char* axes, int cudnn) {
    v1::Key key;
    key.mutable_cudnn()->set_version(cudnn);
    *key.mutable_problem() = CanonicalProblem(
        absl::StrCat("dtype: DATA_TYPE_F16 pass: ", pass, " x { dims: [1, 1, ",
                     axes, "] } w { dims: [1, 1, ", axes, "] }"));
    return FindDenial(key, Parse<v1::Choice>("engine { index: 23 }"), {}) !=
           nullptr;
  };
  EXPECT_TRUE(denied("PASS_DGRAD", "2, 2, 2", 91900));
  EXPECT_FALSE(denied("PASS_DGRAD", "2, 2", 91900));
  EXPECT_FALSE(denied("PASS_WGRAD", "2, 2, 2", 91900));
  EXPECT_FALSE(denied("PASS_FWD", "2, 2, 2", 90701));
  EXPECT_TRUE(denied("PASS_FWD", "2, 2, 2", 90800));
  EXPECT_TRUE(denied("PASS_FWD", "2, 2, 2", 91401));
  EXPECT_FALSE(denied("PASS_FWD", "2, 2, 2", 91500));
}

}  // namespace
}  // namespace tunerd
