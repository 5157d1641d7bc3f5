#include "infiniband_exporter/app/exporter.h"

#include <algorithm>

#include "infiniband_exporter/app/dump.h"
#include "infiniband_exporter/app/inputs.h"
#include "infiniband_exporter/sources/discovery/port_choice.h"

namespace ibx::app {

Result<std::unique_ptr<Exporter>> Exporter::create(Config config, const Seams& seams) {
  if (const auto loaded = config.dump_path.empty() ? Result<>() : load_dump_into(config); !loaded)
    return fail(loaded.error());
  if (const auto usable = check_m_keys(config.backend); !usable) return fail(usable.error());
  auto vs_keys = formats::Keys::load(config.vs_key_path);
  if (!vs_keys) return fail(vs_keys.error());
  config.register_sets.keys = std::move(*vs_keys);
  auto files = load_files(config);
  if (!files) return fail(files.error());
  auto host = host::Host::create(config.host, seams.clock);
  if (!host) return fail(host.error());
  if (config.tools && (config.mode == Mode::daemon || config.mode == Mode::runonce)) {
    log::info(
        "using ibnetdiscover and perfquery; with access to umad, drop --sudo and the .path flags for the far faster "
        "native backend, which sm, phy, cable, hardware and some groups of counters need");
  }
  std::unique_ptr<Exporter> exporter(new Exporter);
  if (config.dump) exporter->dump_clock_ = std::make_unique<DumpClock>(config.dump->info.taken_at);
  exporter->main_ = std::make_shared<Observer>(
      config, *files, std::move(*host),
      Seams{config.dump ? *exporter->dump_clock_ : seams.clock, seams.backend, seams.running_jobs, seams.read_host,
            seams.hear_neighbors, seams.is_stepped, seams.ask_member});
  exporter->config_ = std::move(config);
  exporter->others_files_ = {std::move(files->names), nullptr, std::move(files->silences)};
  return exporter;
}

Result<std::shared_ptr<Observer>> Exporter::observer_at(const std::string& device, const std::string& port,
                                                        Time deadline) {
  // The main observer may have settled on a port that had one of its own until then. That one ends with its last
  // request.
  std::shared_ptr<Observer> duplicate;
  if (const std::scoped_lock lock(mutex_); !others_.empty()) {
    const LocalPort ours = main_port().value_or(LocalPort());
    if (auto node = others_.extract({ours.device, ours.number})) duplicate = std::move(node.mapped());
  }
  if (device.empty() && port.empty()) return main_;
  if (config_.dump) return fail("this exporter reads a dump, and no device or port");
  if (!main_->has_fabric()) return fail("device and port need a fabric collector");
  std::vector<mad::LocalCandidate> ports = sources::fabric_ports({.device = device, .sysfs = config_.backend.sysfs});
  std::erase_if(ports, [&](const mad::LocalCandidate& local) {
    return !local.infiniband || local.manages_nvswitches || (!device.empty() && local.device != device) ||
           (!port.empty() && std::to_string(local.number) != port);
  });
  if (ports.empty()) return fail("this host has no InfiniBand port with device \"{}\" and port \"{}\"", device, port);
  const mad::LocalCandidate& chosen = ports.front();  // Whatever its state, so that one URL is always one fabric.

  if (!config_.tools) main_->await_first_discovery(deadline);
  const std::optional<LocalPort> ours = main_port();
  if (ours ? ours->device == chosen.device && ours->number == chosen.number : may_become_main_port(chosen))
    return main_;

  const std::scoped_lock lock(mutex_);
  std::shared_ptr<Observer>& observer = others_[{chosen.device, chosen.number}];
  if (!observer) {
    Config config = config_;
    config.backend.device = chosen.device;
    config.backend.port = chosen.number;
    // The host's series, and the expected topology, belong to the main target.
    for (const std::string& name : collectors::names_of_collectors(collectors::About::this_host))
      config.collectors.enabled.erase(name);
    observer = std::make_shared<Observer>(std::move(config), others_files_, nullptr);
    observer->keep_reading();
  }
  return observer;
}

// For while no discovery has succeeded: the port that the next one will try, or the first that the flags allow.
bool Exporter::may_become_main_port(const mad::LocalCandidate& port) const {
  const BackendOptions& options = config_.backend;
  if (const auto next = sources::port_to_use(options))
    return next->device == port.device && next->number == port.number;
  for (const mad::LocalCandidate& local : sources::fabric_ports(options)) {
    const bool is_allowed = (options.device.empty() || local.device == options.device) &&
                            (options.port == 0 || local.number == options.port);
    if (is_allowed && local.infiniband && !local.manages_nvswitches)
      return local.device == port.device && local.number == port.number;
  }
  return false;
}

std::optional<LocalPort> Exporter::main_port() {
  if (config_.tools) {
    const auto chosen = sources::with_port_for_the_tools(config_.backend);
    return chosen ? mad::port_of_the_tools(chosen->device, chosen->port) : std::nullopt;
  }
  const auto world = main_->latest().world;
  return world->topology && !world->topology_is_remembered ? std::optional(world->topology->local_port) : std::nullopt;
}

bool Exporter::is_ready() { return main_->is_ready(); }

void Exporter::reload(const Config& config) {
  const auto files = load_files(config);
  if (!files) {
    log::error("keeping the old node names, expected topology and silences", {{"err", files.error().message}});
    return;
  }
  main_->use(*files);
  const std::scoped_lock lock(mutex_);
  others_files_ = {files->names, nullptr, files->silences};
  for (const auto& [port, observer] : others_) observer->use(others_files_);
  log::info("reloaded", {{"names", std::to_string(files->names.names.size())},
                         {"silences", std::to_string(files->silences.size())}});
}

}  // namespace ibx::app
