// The real pipeline on 100,000 ports, behind the fake transport: OpenSM would take too long to route so many.
#include <fstream>

#include "infiniband_exporter/app/config.h"
#include "infiniband_exporter/collectors/registry.h"
#include "infiniband_exporter/fabric/fabric.h"
#include "infiniband_exporter/web/http.h"
#include "rig/fake_fabric.h"

namespace ibx {
namespace {

constexpr unsigned kSwitches = 2500;
constexpr unsigned kPorts = 40;
constexpr int kScrapes = 12;

// Not getrusage, whose peak starts at the size of the process that forked this one.
unsigned peak_mb() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  unsigned kb = 0;
  status >> kb;
  return kb / 1024;
}

void run() {
  test::FakeFabric fake(test::switch_chain(kSwitches, kPorts));
  fake.records = false;
  const app::Config config = app::parse_command_line({"--no-collector.host", "--no-collector.roce"}).value();
  const collectors::Registry registry(config.collectors);
  const auto selection = registry.select().value();
  // With short periods, so that discoveries and a full history count towards the peak.
  fabric::Fabric fabric({[](const fabric::Cancelled&) { return test::switch_chain(kSwitches, kPorts); },
                         std::make_unique<fabric::NativePoller>(config.backend, fake.transports())},
                        {.ttl = 1s}, {}, {});
  const diagnosis::Options options{.window = 2s};
  diagnosis::History history;
  std::shared_ptr<const fabric::FabricReading> latest;
  std::size_t bytes = 0;
  const Time started = Clock::now();
  for (int scrape = 0; scrape < kScrapes; ++scrape) {
    latest = fabric.read(collectors::Registry::needs_of(selection).plan, Clock::now() + 1h);
    history.record(*latest, options.window);
    metrics::Batch batch;
    const auto diagnose = [&] { return diagnosis::diagnose({.fabric = latest.get(), .history = &history}, options); };
    registry.collect(selection, {latest, nullptr, diagnose}, batch);
    bytes = 0;
    const auto body = [&](const metrics::Sink& gzip) {
      return batch.write([&](std::string_view text) { return (bytes += text.size(), gzip(text)); });
    };
    web::write_gzipped(body, [](std::string_view) { return true; });
  }
  std::size_t ports = 0;
  for (const auto& device : latest->devices) ports += device ? device->ports.size() : 0;
  fmt::print("{{\"ports\": {}, \"body_mb\": {}, \"scrape_s\": {:.2f}, \"peak_mb\": {}}}\n", ports, bytes >> 20U,
             to_seconds(Clock::now() - started) / kScrapes, peak_mb());
}

}  // namespace
}  // namespace ibx

int main() { ibx::run(); }
