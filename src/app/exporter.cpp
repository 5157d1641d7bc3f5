#include "infiniband_exporter/app/exporter.h"

#include <algorithm>

#include "infiniband_exporter/app/inputs.h"
#include "infiniband_exporter/sources/discovery/port_choice.h"

namespace ibx::app {

Result<std::unique_ptr<Exporter>> Exporter::create(Config config) {
  const auto m_key = load_m_key(config);
  if (!m_key) return fail(m_key.error());
  config.backend.m_key = *m_key;
  auto vs_keys = formats::Keys::load(config.vs_key_path);
  if (!vs_keys) return fail(vs_keys.error());
  config.surveys.keys = std::move(*vs_keys);
  auto files = load_files(config);
  if (!files) return fail(files.error());
  auto host = host::Host::create(config.host, system_clock());
  if (!host) return fail(host.error());
  if (config.tools && (config.mode == Mode::daemon || config.mode == Mode::runonce)) {
    log::info(
        "using ibnetdiscover and perfquery; with access to umad, drop --sudo and the .path flags for the far faster "
        "native backend, which sm, phy, cable, hardware and some groups of counters need");
  }
  std::unique_ptr<Exporter> exporter(new Exporter);
  exporter->main_ = std::make_unique<Observer>(config, *files, std::move(*host));
  exporter->config_ = std::move(config);
  exporter->others_files_ = {std::move(files->names), nullptr, std::move(files->silences)};
  return exporter;
}

Result<Observer*> Exporter::observer_at(const std::string& device, const std::string& port, Time deadline) {
  if (device.empty() && port.empty()) return main_.get();
  if (!main_->has_fabric()) return fail("device and port need a fabric collector");
  std::vector<mad::LocalCandidate> ports = sources::fabric_ports({.device = device, .sysfs = config_.backend.sysfs});
  std::erase_if(ports, [&](const mad::LocalCandidate& local) {
    return !local.infiniband || local.manages_nvswitches || (!device.empty() && local.device != device) ||
           (!port.empty() && std::to_string(local.number) != port);
  });
  if (ports.empty()) return fail("this host has no InfiniBand port with device \"{}\" and port \"{}\"", device, port);
  const mad::LocalCandidate& chosen = ports.front();  // Whatever its state, so that one URL is always one fabric.

  const std::optional<LocalPort> ours = main_port(deadline);
  if (ours && ours->device == chosen.device && ours->number == chosen.number) return main_.get();

  const std::scoped_lock lock(mutex_);
  std::unique_ptr<Observer>& observer = others_[{chosen.device, chosen.number}];
  if (!observer) {
    Config config = config_;
    config.backend.device = chosen.device;
    config.backend.port = chosen.number;
    // The host's series, and the expected topology, belong to the main target.
    config.collectors.enabled.erase("host");
    config.collectors.enabled.erase("roce");
    observer = std::make_unique<Observer>(std::move(config), others_files_, nullptr);
    observer->keep_reading();
  }
  return observer.get();
}

std::optional<LocalPort> Exporter::main_port(Time deadline) {
  if (config_.tools) {
    const auto chosen = sources::with_port_for_the_tools(config_.backend);
    return chosen ? mad::port_of_the_tools(chosen->device, chosen->port) : std::nullopt;
  }
  main_->await_first_discovery(deadline);
  const auto world = main_->latest().world;
  return world->topology && !world->topology_is_remembered ? std::optional(world->topology->local_port) : std::nullopt;
}

bool Exporter::is_ready() { return main_->is_ready(); }

void Exporter::reload() {
  const auto files = load_files(config_);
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
