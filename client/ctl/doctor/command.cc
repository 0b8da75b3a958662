// tunerctl doctor's flags. The checks are in doctor.cc.

#include "client/ctl/command.h"

#include "client/ctl/access/store.h"
#include "client/ctl/doctor/doctor.h"
#include "host/environment.h"

namespace tunerd::ctl {
namespace {

class DoctorCommand : public Command {
 public:
  Help Declare(const Flags& flags) override {
    flags.Text("--cudnn", "VERSION|DIR", options_.cudnn,
               "Default: the one PyTorch would load");
    DeclareDb(flags, options_.db);
    return {"doctor",
            "Check driver, GPU, cuDNN, daemon and cache",
            {"doctor", "doctor --device 1 --cudnn 9.19"}};
  }

  absl::StatusOr<Exit> Run(const Globals& globals, Console& /*out*/) override {
    options_.socket = globals.socket;
    options_.device = globals.device;
    options_.system = globals.system;
    options_.user = globals.user;
    if (options_.db.empty() && !globals.system) {
      options_.db = EnvironmentValue("TUNERD_DB");
    }
    if (globals.format == Format::kJson) options_.format = "json";
    if (globals.format == Format::kCsv) options_.format = "csv";
    return static_cast<Exit>(RunDoctor(options_));
  }

 private:
  DoctorOptions options_;
};

}  // namespace

std::unique_ptr<Command> MakeDoctorCommand() {
  return std::make_unique<DoctorCommand>();
}

}  // namespace tunerd::ctl
