#pragma once

#include "infiniband_exporter/app/config.h"
#include "infiniband_exporter/model/neighbor.h"
#include "infiniband_exporter/sources/host/host.h"
#include "infiniband_exporter/sources/tools/backend.h"
#include "infiniband_exporter/state/store.h"

// From flags to the things that they name.
namespace ibx::app {

using state::Files;

Result<Files> load_files(const Config& config);
Result<> check_m_keys(const BackendOptions& options);
sources::Backend make_backend(const Config& config);

// Where a test can stand in for the world outside.
struct Seams {
  const Clock& clock = system_clock();
  std::function<sources::Backend(const Config&)> backend = make_backend;
  std::function<Result<std::vector<Job>>(const sources::SlurmOptions&, const Cancelled&)> running_jobs =
      sources::running_jobs;
  // These two stand in for sysfs and for lldpd, where they are set.
  std::function<host::Host::Pending()> read_host{};
  std::function<Result<host::Neighbors>()> hear_neighbors{};
  bool is_stepped = false;  // Nothing happens by itself, only in Observer::run_what_is_due().
  std::function<Result<std::string>(const std::string& url, const Parameters&)> ask_member{};  // In place of HTTP.
};

}  // namespace ibx::app
