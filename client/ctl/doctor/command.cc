// tunerctl doctor's flags. The checks are in doctor.cc.

#include "client/ctl/command.h"

#include "client/ctl/access/cache_access.h"
#include "client/ctl/doctor/doctor.h"
#include "host/paths.h"

namespace tunerd::ctl {
namespace {

class DoctorCommand : public Command {
 public:
  Help Declare(const Flags& flags) override {
    cudnn_.Declare(flags);
    DeclareDb(flags, db_);
    return {"doctor",
            "Check driver, GPU, cuDNN, daemon and cache",
            {"doctor", "doctor --device 1 --cudnn 9.19"}};
  }

  absl::StatusOr<Exit> Run(const Globals& globals, Console& out) override {
    if (db_.empty() && !globals.system) db_ = DbFromEnvironment();
    return RunDoctor(globals, cudnn_, db_, out);
  }

 private:
  CudnnChoice cudnn_;
  std::string db_;
};

}  // namespace

std::unique_ptr<Command> MakeDoctorCommand() {
  return std::make_unique<DoctorCommand>();
}

}  // namespace tunerd::ctl
