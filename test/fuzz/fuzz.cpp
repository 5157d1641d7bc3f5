// libFuzzer targets for every parser of the project. FUZZ_TARGET chooses one; scripts/fuzz runs them all.
#include <algorithm>
#include <cstdlib>

#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/collectors/host_counters.h"
#include "infiniband_exporter/diagnosis/diagnose.h"
#include "infiniband_exporter/fabric/ibswinfo.h"
#include "infiniband_exporter/fabric/memory.h"
#include "infiniband_exporter/fabric/name_map.h"
#include "infiniband_exporter/fabric/silent_peers.h"
#include "infiniband_exporter/fabric/tiers.h"
#include "infiniband_exporter/fabric/tools_backend.h"
#include "infiniband_exporter/fabric/topology_text.h"
#include "infiniband_exporter/host/kernel.h"
#include "infiniband_exporter/web/web_config.h"
#include "rig/fake_fabric.h"

namespace ibx {
namespace {

void require(bool condition) {
  if (!condition) std::abort();
}

// Flag values, URLs and names.
void small_texts(const std::string& input) {
  if (const auto duration = parse_duration(input)) require(*duration >= 0s && *duration <= kLongestDuration);
  if (const auto shard = fabric::Shard::parse(input)) require(shard->number >= 1 && shard->number <= shard->count);
  web::Request{"GET", "/", web::parse_query(input), {{"accept-encoding", input}}}.accepts_gzip();
  require(valid_utf8(printable(input)) == printable(input) && printable(input).find('\x1b') == std::string::npos);
  require(collectors::to_snake_case(input).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") ==
          std::string::npos);
}

void name_map(const std::string& input) {
  for (const auto& [guid, name] : fabric::NameMap::parse(decode_text(input).value_or("")).names) require(!name.empty());
}

// Two topologies, apart at a form feed: the expected one and the fabric.
void topology(const std::string& input) {
  const auto texts = split(input, '\f');
  const fabric::Topology expected = fabric::parse_topology(texts.front()).topology;
  auto actual = std::make_shared<fabric::Topology>(fabric::parse_topology(texts.back()).topology);
  remember(*actual, &expected, 1h);
  find_tiers(*actual);
  fabric::FabricReading reading;
  reading.topology = actual;
  reading.devices.resize(actual->devices.size());
  diagnosis::diagnose({.fabric = &reading, .expected = &expected}, {});
}

void tool_output(const std::string& input) {
  fabric::parse_perfquery(input);
  fabric::parse_ibswinfo(input);
}

void web_config(const std::string& input) {
  std::ignore = web::parse_web_config(input, [](const std::string& path) { return path; });
}

void dcb(const std::string& input) {
  const std::vector<std::uint8_t> bytes(input.begin(), input.end());
  host::decode_dcb(bytes);
}

// The input is a list of edits to the replies of a healthy fabric: how many replies to let pass, where, and what.
void mad_replies(const std::string& input) {
  std::array<std::uint8_t, 64> info{};
  std::copy_n(input.begin(), std::min(input.size(), info.size()), info.begin());
  fabric::decode_port(1, info.data(), info.data(), info.data()).rate.bytes_per_second();

  fabric::Topology chain = test::switch_chain(2, 4);
  chain.sm_lid = 1;
  chain.devices[2].ports[1].peer_is_silent = chain.devices[1].runs_subnet_manager = true;
  test::FakeFabric fake(chain);
  fake.records = false;
  std::string_view edits = input;
  unsigned passed = 0;
  fake.tamper = [&](fabric::Received& reply) {
    for (; edits.size() >= 3 && passed >= static_cast<std::uint8_t>(edits[0]) % 8U;
         edits.remove_prefix(3), passed = 0) {
      const auto at = static_cast<std::uint8_t>(edits[1]);
      const auto value = static_cast<std::uint8_t>(edits[2]);
      if (at == 8) reply.length = fabric::kMadHeaderSize + value % (fabric::kMadSize - fabric::kMadHeaderSize);
      if (at == 9) reply.error = value;
      if (at < 12 || at > 15) reply.mad[at] = value;  // A wrong id would only cost real time.
    }
    ++passed;
  };
  const fabric::GroupSet all{fabric::Group::base, fabric::Group::rcv_err_details, fabric::Group::xmit_discard_details,
                             fabric::Group::vl_xmit_wait, fabric::Group::fec};
  test::Recorder recorder;
  fabric::NativePoller poller({}, fake.transports());
  if (poller.poll(chain, {{.device = 1, .groups = all, .watched_ports = 0b110}, {.device = 2, .groups = all}}, true,
                  recorder)) {
    require(recorder.devices.size() == 2);
  }
  fabric::MadEngine engine(std::move(*fake.transports()({})), {});
  identify_silent_peers(chain, engine, Time::max());
}

}  // namespace
}  // namespace ibx

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const std::map<std::string, void (*)(const std::string&)> targets{
      {"small_texts", ibx::small_texts}, {"name_map", ibx::name_map},     {"topology", ibx::topology},
      {"tool_output", ibx::tool_output}, {"web_config", ibx::web_config}, {"dcb", ibx::dcb},
      {"mad_replies", ibx::mad_replies}};
  static const char* const chosen = std::getenv("FUZZ_TARGET");
  static const auto target = targets.at(chosen != nullptr ? chosen : "");
  target({data, data + size});
  return 0;
}
