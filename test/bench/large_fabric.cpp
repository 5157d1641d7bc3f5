// The real pipeline on 100,000 ports, behind the fake transport: OpenSM would take too long to route so many.
#include <fstream>

#include "infiniband_exporter/app/observer.h"
#include "infiniband_exporter/commands/commands.h"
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
  // With short periods, so that discoveries count towards the peak.
  const auto config = app::parse_command_line(
      {"--no-collector.host", "--no-collector.roce", "--ibnetdiscover.cache-ttl=1s", "--findings.window=2s"});
  app::Observer observer(config.value(), {}, nullptr, system_clock(), [&](const app::Config& /*config*/) {
    return sources::Backend{[](const Cancelled&) { return test::switch_chain(kSwitches, kPorts); }, fake.poller()};
  });
  std::size_t bytes = 0;
  const Time started = Steady::now();
  for (int scrape = 0; scrape < kScrapes; ++scrape) {
    const metrics::Batch batch = observer.scrape({Steady::now() + 1h}).value();
    bytes = 0;
    const auto body = [&](const metrics::Sink& gzip) {
      return batch.write([&](std::string_view text) { return (bytes += text.size(), gzip(text)); });
    };
    web::write_gzipped(body, [](std::string_view) { return true; });
  }
  std::size_t ports = 0;
  for (const auto& device : observer.latest().world->devices) ports += device ? device->ports.size() : 0;
  fmt::print("{{\"ports\": {}, \"body_mb\": {}, \"scrape_s\": {:.2f}, \"peak_mb\": {}}}\n", ports, bytes >> 20U,
             to_seconds(Steady::now() - started) / kScrapes, peak_mb());
}

}  // namespace
}  // namespace ibx

int main() { ibx::run(); }
