#include "conv/key.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "conv/names.h"

namespace tunerd {

std::string ProblemKey(const v1::Problem& p) {
  std::string key =
      absl::StrCat(Name(p.api()), " ", Name(p.pass()), " ", Name(p.dtype()),
                   "/", Name(p.compute_type()), " ", Name(p.mode()));
  for (const v1::Tensor* t : {&p.x(), &p.w(), &p.y()}) {
    absl::StrAppend(&key, " ", absl::StrJoin(t->dims(), "x"), ":",
                    absl::StrJoin(t->strides(), ","), "@", t->alignment());
  }
  absl::StrAppend(&key, " p", absl::StrJoin(p.pad_before(), ","), "/",
                  absl::StrJoin(p.pad_after(), ","), " s",
                  absl::StrJoin(p.stride(), ","), " d",
                  absl::StrJoin(p.dilation(), ","), " g", p.groups());
  return key;
}

std::string FullKey(const v1::Key& key) {
  // The name is free text, so it goes last.
  return absl::StrCat(ProblemKey(key.problem()), " ", key.cudnn().version(),
                      "/", key.cudnn().cuda_major(), " ",
                      key.device().compute_capability(), "/",
                      key.device().sm_count(), " ", key.device().name());
}

}  // namespace tunerd
