#include "fuzz/targets.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "infiniband_exporter/analysis/layout/leaf_groups.h"
#include "infiniband_exporter/analysis/layout/route_audit.h"
#include "infiniband_exporter/analysis/layout/tiers.h"
#include "infiniband_exporter/analysis/layout/work_list.h"
#include "infiniband_exporter/analysis/tracker.h"
#include "infiniband_exporter/analysis/verdict/answers.h"
#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/collectors/host_counters.h"
#include "infiniband_exporter/formats/cgroup_path.h"
#include "infiniband_exporter/formats/dump.h"
#include "infiniband_exporter/formats/ibswinfo.h"
#include "infiniband_exporter/formats/job_log.h"
#include "infiniband_exporter/formats/kernel_lines.h"
#include "infiniband_exporter/formats/keys.h"
#include "infiniband_exporter/formats/lldp.h"
#include "infiniband_exporter/formats/module_memory.h"
#include "infiniband_exporter/formats/name_map.h"
#include "infiniband_exporter/formats/perfquery.h"
#include "infiniband_exporter/formats/places.h"
#include "infiniband_exporter/formats/settings.h"
#include "infiniband_exporter/formats/slurm_topology.h"
#include "infiniband_exporter/formats/topology_text.h"
#include "infiniband_exporter/mad/registers.h"
#include "infiniband_exporter/sources/discovery/silent_peers.h"
#include "infiniband_exporter/sources/host/kernel.h"
#include "infiniband_exporter/sources/slurm/squeue.h"
#include "infiniband_exporter/web/web_config.h"
#include "rig/fake_fabric.h"

namespace ibx::fuzz {
namespace {

void require(bool condition) {
  if (!condition) std::abort();
}

// Where the pieces end must not matter.
void job_log(const std::string& input) {
  formats::JobLogReader whole;
  formats::JobLogReader in_pieces;
  whole.feed(input);
  for (std::size_t at = 0; at < input.size(); at += 7) in_pieces.feed(std::string_view(input).substr(at, 7));
  whole.end_file({});
  in_pieces.end_file({});
  require(std::ranges::equal(whole.log().entries, in_pieces.log().entries, {}, &formats::LogEntry::line,
                             &formats::LogEntry::line));
  const analysis::Crash crash{analysis::read_log(whole.log(), whole.log().host_at_address)};
  require(answers::to_text(analysis::answer_of(crash, analysis::explain(crash, {}, {}))).find('\x1b') ==
          std::string::npos);
}

void scheduler_files(const std::string& input) {
  const analysis::LeafGroups fabric{{{"leaf0", "spines", {"gpu1", "gpu2"}}, {"leaf1", "spines", {"gpu3"}}}};
  const auto tree = formats::parse_slurm_tree(input);
  require(analysis::compare_slurm_tree(tree, fabric, {}, {}).status != Status::ok || tree.has_value());
  const formats::CgroupOwner owner = formats::owner_of_cgroup(input);
  require((owner.job + owner.pod_uid + formats::parse_pod_folder(input).name).find_first_of(" /") == std::string::npos);
}

// Flag values, URLs and names.
void small_texts(const std::string& input) {
  if (const auto duration = parse_duration(input)) require(*duration >= 0s && *duration <= kLongestDuration);
  if (const auto shard = Shard::parse(input)) require(shard->number >= 1 && shard->number <= shard->count);
  std::ignore = parse_moment(input, WallTime(500'000h)).map(format_rfc3339).map([](const std::string& text) {
    return text.size();
  });
  std::ignore = formats::Places::parse(
      input, formats::NameIndex({{{.guid = 1, .name = "node1 mlx5_0"}, 1}, {{.guid = 2, .name = input}}}));
  web::Request{"GET", "/", web::parse_query(input), {{"accept-encoding", input}}}.accepts_gzip();
  require(valid_utf8(printable(input)) == printable(input) && printable(input).find('\x1b') == std::string::npos);
  require(collectors::to_snake_case(input).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") ==
          std::string::npos);
}

void name_map(const std::string& input) {
  for (const auto& [guid, name] : formats::NameMap::parse(decode_text(input).value_or("")).names)
    require(!name.empty());
}

// Two topologies, apart at a form feed: the expected one and the fabric.
void topology(const std::string& input) {
  const auto texts = split(input, '\f');
  const Topology expected = formats::parse_topology(texts.front()).topology;
  const Topology actual = formats::parse_topology(texts.back()).topology;
  analysis::find_tiers(actual);
  analysis::Tracker tracker({.parts = {.fabric = true}}, {}, system_clock());
  tracker.update([&](state::Store& store) {
    store.use({{}, std::make_shared<const formats::CablingPlan>(formats::CablingPlan::of(expected))});
  });
  for (Topology found : {expected, actual, expected}) {
    found.discovered_at = Steady::now();
    tracker.update([&](state::Store& store) { store.take(std::move(found), {}); });
  }
}

// A plan or silences, against a small fabric.
void operators_files(const std::string& input) {
  std::ignore = formats::parse_settings(input);
  std::ignore = formats::Keys::parse(input);
  std::ignore = formats::parse_neighbors(input);
  state::Files files{.silences = formats::parse_silences(input, [](std::string_view /*check*/) {
                                   return true;
                                 }).value_or(std::vector<formats::SilenceRule>())};
  if (auto plan = formats::CablingPlan::parse(input, {}))
    files.plan = std::make_shared<const formats::CablingPlan>(std::move(*plan));
  analysis::Tracker tracker({.parts = {.fabric = true}}, {}, system_clock());
  const analysis::Snapshot snapshot = tracker.update([&](state::Store& store) {
    store.use(files);
    store.take(test::switch_chain(3, 4), {});
  });
  analysis::work_list(*snapshot.world, *snapshot.report);
}

// A dump in small pieces, so that lines are cut everywhere. What can be read is judged.
void dump_file(const std::string& input) {
  std::size_t at = 0;
  // What follows a form feed stands for each of the files beside it.
  const std::string csv = input.substr(0, input.find('\f'));
  auto dump = formats::parse_dump(
      [&] { return csv.substr(std::min(std::exchange(at, at + 97), csv.size()), 97); },
      [&](std::string_view /*extension*/) { return Result<std::string>(input.substr(csv.size())); });
  if (!dump) return;
  require(dump->counters.empty() || dump->counters.size() == dump->topology.devices.size());
  analysis::report_routes(dump->topology, analysis::audit_routes(dump->topology, dump->tables, dump->static_switches));
  analysis::Tracker tracker({.parts = {.fabric = true}}, {}, system_clock());
  const analysis::Snapshot snapshot = tracker.update([&](state::Store& store) {
    store.take(std::move(dump->topology), {});
    store.take(std::move(dump->registers));
  });
  analysis::work_list(*snapshot.world, *snapshot.report);
}

void tool_output(const std::string& input) {
  std::ignore = sources::parse_squeue(input, "#");
  formats::parse_perfquery(input);
  formats::parse_ibswinfo(input);
  std::ignore = formats::parse_lldp_neighbors(input);
  if (const auto line = formats::parse_kernel_line(input)) require(valid_utf8(line->text) == line->text);
}

void web_config(const std::string& input) {
  std::ignore = web::parse_web_config(input, [](const std::string& path) { return path; });
}

void dcb(const std::string& input) {
  const std::vector<std::uint8_t> bytes(input.begin(), input.end());
  host::decode_dcb(bytes);
}

// Every decoder gets the same bytes.
void registers(const std::string& input) {
  mad::Mad bytes{};
  std::copy_n(input.begin(), std::min(input.size(), bytes.size()), bytes.begin());
  const mad::Register contents(mad::Query::module, bytes.data());
  const PortModule module = mad::decode_module(contents, bytes[0] % 2 == 0, mad::decode_port_lanes(contents), 4);
  require(valid_utf8(module.vendor) == module.vendor && valid_utf8(module.serial_number) == module.serial_number);
  for (const Monitor& monitor :
       {module.celsius, module.volts, module.receive_watts, module.transmit_watts, module.bias_amperes})
    require(std::ranges::all_of(monitor.values(), [](double value) { return std::isfinite(value); }));
  if (auto phy = mad::decode_bit_errors(contents, mad::decode_chip(contents), bytes[1])) {
    mad::decode_fec_histogram(contents, mad::decode_fec_bins(contents), *phy);
    require(phy->since_clear >= 0s && phy->raw_ber.value_or(0) >= 0);
  }
  mad::decode_down_reason(contents).describe("here", "there");
  SwitchHardware hardware;
  for (const auto decode :
       {mad::decode_firmware, mad::decode_serial_numbers, mad::decode_temperature, mad::decode_power_supplies})
    decode(contents, hardware);
  mad::decode_fan_alarms(contents, mad::decode_fans(contents), hardware);
  require(valid_utf8(hardware.psid + hardware.part_number) == hardware.psid + hardware.part_number);
}

// Every page has the same bytes.
void module_memory(const std::string& input) {
  const auto module = formats::decode_module_memory([&](const formats::MemoryRange& range) {
    require(range.first <= range.last && range.first / 128 == range.last / 128 &&
            (range.page == 0 || range.first >= 128));
    std::string page = input;
    page.resize(256);
    return std::vector<std::uint8_t>(&page[range.first], &page[range.last] + 1);
  });
  if (!module) return;
  require(valid_utf8(module->vendor + module->serial_number) == module->vendor + module->serial_number);
  for (const Monitor& monitor :
       {module->celsius, module->volts, module->receive_watts, module->transmit_watts, module->bias_amperes})
    require(std::ranges::all_of(monitor.values(), [](double value) { return std::isfinite(value); }));
}

// The input is a list of edits to the replies of a healthy fabric: how many replies to let pass, where, and what.
void mad_replies(const std::string& input) {
  std::array<std::uint8_t, 64> info{};
  std::copy_n(input.begin(), std::min(input.size(), info.size()), info.begin());
  mad::decode_port(1, info.data(), info.data(), info.data()).rate.bytes_per_second();

  Topology chain = test::switch_chain(2, 4);
  chain.sm_lid = 1;
  chain.devices[2].ports[1].peer_is_silent = chain.devices[1].runs_subnet_manager = true;
  test::FakeFabric fake(chain);
  fake.records = false;
  std::string_view edits = input;
  unsigned passed = 0;
  fake.tamper = [&](mad::Received& reply) {
    for (; edits.size() >= 3 && passed >= static_cast<std::uint8_t>(edits[0]) % 8U;
         edits.remove_prefix(3), passed = 0) {
      const auto at = static_cast<std::uint8_t>(edits[1]);
      const auto value = static_cast<std::uint8_t>(edits[2]);
      if (at == 8) reply.length = mad::kMadHeaderSize + value % (mad::kMadSize - mad::kMadHeaderSize);
      if (at == 9) reply.error = value;
      if (at < 12 || at > 15) reply.mad[at] = value;  // A wrong id would only cost real time.
    }
    ++passed;
  };
  const GroupSet all{Group::base, Group::rcv_err_details, Group::xmit_discard_details, Group::vl_xmit_wait, Group::fec};
  test::Recorder recorder;
  const sources::PollOrder order{{{.device = 1, .groups = all, .watched_ports = 0b110}, {.device = 2, .groups = all}},
                                 true};
  if (fake.poller()->poll(chain, order, recorder)) require(recorder.devices.size() == 2);
  mad::Service service(fake.transports(), {});
  sources::find_merged_twins(chain, service);
  sources::name_silent_peers(chain, service, [] { return false; });
}

}  // namespace

const std::map<std::string, Target>& targets() {
  static const std::map<std::string, Target> all{{"small_texts", small_texts},
                                                 {"name_map", name_map},
                                                 {"topology", topology},
                                                 {"tool_output", tool_output},
                                                 {"web_config", web_config},
                                                 {"dcb", dcb},
                                                 {"mad_replies", mad_replies},
                                                 {"registers", registers},
                                                 {"operators_files", operators_files},
                                                 {"dump", dump_file},
                                                 {"job_log", job_log},
                                                 {"module_memory", module_memory},
                                                 {"scheduler_files", scheduler_files}};
  return all;
}

}  // namespace ibx::fuzz
