// What each section of an ibdiagnet2.db_csv means. docs/dumps.md says which of them a real dump has confirmed.
#include <algorithm>
#include <cmath>

#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/ibdiagnet_tables.h"

namespace ibx::formats {
namespace {

using Tables = IbdiagnetTables;

constexpr std::size_t kMostDumpNodes = 200'000;
constexpr std::size_t kMostDumpPorts = 1'000'000;
constexpr std::size_t kLongestDumpText = 64;

std::string short_text(const DumpRow& row, std::string_view column) {
  return valid_utf8(row.text(column).substr(0, kLongestDumpText));
}

// Only the stages whose results the checks need. ibdiagnet's other stages are verdicts of its own.
void note_omissions(std::string_view arguments, Tables& tables) {
  static const std::map<std::string_view, std::string_view> stages{
      {"dup_guids", "duplicate GUIDs"}, {"sm", "the subnet managers"},  {"pm", "the counters"},
      {"pkey", "the partitions"},       {"nodes_info", "the firmware"}, {"temp_sensing", "the temperatures"},
      {"all", "all its stages"}};
  std::string words = to_lower(arguments);
  std::ranges::replace_if(
      words, [](char letter) { return letter == ',' || letter == '=' || letter == '"' || letter == '\''; }, ' ');
  bool is_skipping = false;
  for (std::string_view rest = words, word = next_word(rest); !word.empty(); word = next_word(rest)) {
    if (word == "--scope" || word == "--exclude_scope") tables.omissions.insert("the devices outside a scope");
    if (word.starts_with('-')) is_skipping = word == "--skip";
    if (is_skipping && stages.contains(word)) tables.omissions.insert(stages.at(word));
  }
}

// No text of the arguments is kept, since they may hold keys.
bool take_run_info(const DumpRow& row, Tables& tables) {
  tables.date = parse_run_date(row.text("date"));
  constexpr std::string_view kPauseOption = "pm_pause_time";
  std::string_view arguments = row.text("args");
  note_omissions(arguments, tables);
  if (const auto at = arguments.find(kPauseOption); at != std::string_view::npos) {
    arguments.remove_prefix(at + kPauseOption.size());
    consume(arguments, "=");
    tables.pause = 1s * std::clamp<std::uint64_t>(parse_decimal(next_word(arguments)).value_or(1), 1, 86400);
  }
  return true;
}

bool take_index(const DumpRow& row, Tables& tables) {
  constexpr std::size_t kMostSections = 1000;
  if (tables.announced_rows.size() < kMostSections)
    tables.announced_rows[to_lower(short_text(row, "name"))] = row.number("rows").value_or(0);
  return true;
}

bool take_node(const DumpRow& row, Tables& tables) {
  Tables::Node* node = tables.node_of(row);
  const std::uint64_t type = row.number("nodetype").value_or(0);
  const auto ports = row.number("numports");
  if (node == nullptr || type < 1 || type > 3 || !ports || *ports > 254) return false;
  const Guid guid = *row.number("nodeguid");
  node->identity = {static_cast<NodeType>(type), guid, guid,
                    std::string(row.text("nodedesc").substr(0, kLongestDumpText))};
  node->model = static_cast<std::uint16_t>(row.number("deviceid").value_or(0));
  node->system_guid = row.number("systemimageguid").value_or(0);
  node->port_count = static_cast<std::uint8_t>(*ports);
  return true;
}

LinkModes modes_in(const DumpRow& row, std::string_view width_column, std::string_view speed_column) {
  using enum Speed;
  constexpr std::array<unsigned, 5> kLanes{1, 4, 8, 12, 2};
  constexpr auto kSpeeds = std::to_array<std::pair<std::uint64_t, Speed>>({{1, sdr},
                                                                           {2, ddr},
                                                                           {4, qdr},
                                                                           {0x100, fdr},
                                                                           {0x200, edr},
                                                                           {0x400, hdr},
                                                                           {0x800, ndr},
                                                                           {0x10000, fdr10},
                                                                           {0x1000000, xdr}});
  const std::uint64_t widths = row.number(width_column).value_or(0);
  const std::uint64_t speeds = row.number(speed_column).value_or(0);
  LinkModes modes;
  for (unsigned index = 0; index < kLanes.size(); ++index) modes.lanes |= (widths >> index & 1U) << kLanes[index];
  for (const auto& [mask, speed] : kSpeeds) {
    if ((speeds & mask) != 0) modes.add(speed);
  }
  return modes;
}

bool take_port_info(const DumpRow& row, Tables& tables) {
  constexpr std::uint64_t kIsSubnetManager = 2;
  Tables::PortRows* rows = tables.port_of(row);
  if (rows == nullptr || !row.number("portguid") || !row.columns.contains("portstate")) return false;
  rows->guid = *row.number("portguid");
  rows->lid = static_cast<Lid>(row.number("lid").value_or(0));
  rows->lmc = row.number("lmc").value_or(0) & 7U;
  rows->runs_subnet_manager = (row.number("capmsk").value_or(0) & kIsSubnetManager) != 0;
  rows->fec_mode = row.number("fecactv");
  Port& port = rows->port.emplace();
  port.state = port_state_of(row.number("portstate").value_or(0));
  port.supported = modes_in(row, "linkwidthsup", "linkspeedsup");
  port.enabled = modes_in(row, "linkwidthen", "linkspeeden").shared_with(port.supported);
  if (has_link(port.state)) port.rate = modes_in(row, "linkwidthactv", "linkspeedactv").best();
  return true;
}

bool take_link(const DumpRow& row, Tables& tables) {
  Tables::PortRows* first = tables.port_of(tables.node_of(row, "nodeguid1"), row.number("portnum1"));
  Tables::PortRows* second = tables.port_of(tables.node_of(row, "nodeguid2"), row.number("portnum2"));
  if (first == nullptr || second == nullptr) return false;
  first->peer = {*row.number("nodeguid2"), *row.number("portnum2")};
  second->peer = {*row.number("nodeguid1"), *row.number("portnum1")};
  return true;
}

bool take_manager(const DumpRow& row, Tables& tables) {
  const auto guid = row.number("portguid");
  const auto state = row.number("smstate");
  if (!guid || !state || *state > static_cast<unsigned>(SmState::master) || tables.managers.size() >= kMostDumpNodes)
    return false;
  tables.managers.push_back({*guid, static_cast<SmState>(*state),
                             static_cast<std::uint8_t>(row.number("priority").value_or(0)),
                             static_cast<std::uint32_t>(row.number("actcount").value_or(0))});
  return true;
}

// Which columns hold each counter.
class CounterColumns {
 public:
  explicit CounterColumns(const DumpRow::Columns& columns) {
    static const std::map<std::string_view, std::string_view> other_names{
        {"PortMalformedPktErrors", "PortMalformedPacketErrors"},
        {"FECUncorrectableBlocks", "PortFECUncorrectableBlockCounter"},
        {"FECCorrectableBlocks", "PortFECCorrectableBlockCounter"}};
    for (CounterId id = 0; id < kCounters.size(); ++id) {
      const Counter& counter = kCounters[id];
      const std::string name =
          to_lower(other_names.contains(counter.field) ? other_names.at(counter.field) : counter.field);
      if (counter.virtual_lane >= 0) continue;
      if (columns.contains(name)) (counter.offset != 0 ? narrow_ : wide_).emplace_back(id, columns.at(name));
      for (const std::string& wide_name : {name + "ext", name + "extended"}) {
        if (columns.contains(wide_name)) wide_.emplace_back(id, columns.at(wide_name));
      }
    }
  }

  // `wanted` keeps small the rises, of which only some are judged.
  PortReading read(const DumpRow& row, CounterSet wanted, bool are_totals) const {
    PortReading port;

    for (const auto& [id, position] : wide_) {
      if (const auto value = (wanted & bit(id)) != 0 ? row.number_at(position) : std::nullopt)
        port.set_wide(id, *value);
    }
    for (const auto& [id, position] : narrow_) {
      const auto value = (wanted & bit(id)) != 0 ? row.number_at(position) : std::nullopt;
      if (!value || *value >> 32U != 0 ||
          (port.has(id) && ((kDoubleCounted & bit(id)) == 0 || *value <= port.values[id])))
        continue;
      port.set(id, *value, are_totals && is_saturated(id, *value));
    }
    return port;
  }

 private:
  std::vector<std::pair<CounterId, std::size_t>> narrow_;
  std::vector<std::pair<CounterId, std::size_t>> wide_;
};

DumpSection::Take counter_reader(const DumpRow::Columns& columns, Tables& tables, bool are_totals) {
  const CounterSet wanted = are_totals ? ~counters_of(Group::vl_xmit_wait) & (bit(kCounters.size()) - 1)
                                       : counters_of(Group::base) | counters_of(Group::fec);
  return [counters = CounterColumns(columns), &tables, wanted, are_totals](const DumpRow& row) {
    Tables::PortRows* rows = tables.port_of(row);
    if (rows != nullptr) (are_totals ? rows->totals : rows->rise) = counters.read(row, wanted, are_totals);
    return rows != nullptr;
  };
}

bool take_tick(const DumpRow& row, Tables& tables) {
  Tables::Node* node = tables.node_of(row);
  if (node != nullptr && row.number("tick")) node->tick = row.number("tick");
  return node != nullptr;
}

bool take_firmware(const DumpRow& row, Tables& tables) {
  Tables::Node* node = tables.node_of(row);
  if (node == nullptr) return false;
  SwitchHardware& hardware = node->hardware;
  const auto part = [&](std::string_view name) {
    return row.number(fmt::format("fwinfo_extended_{}", name)).value_or(0);
  };
  if (part("major") != 0)
    hardware.firmware = fmt::format("{}.{}.{:04}", part("major"), part("minor"), part("subminor"));
  if (!row.text("fwinfo_psid").empty()) hardware.psid = short_text(row, "fwinfo_psid");
  if (row.number("hwinfo_uptime") > 0U) hardware.uptime_seconds = *row.number("hwinfo_uptime");
  return true;
}

bool take_temperature(const DumpRow& row, Tables& tables) {
  Tables::Node* node = tables.node_of(row);
  const std::uint64_t celsius = row.number("currenttemperature").value_or(0);
  if (node != nullptr && celsius > 0 && celsius < 250) node->hardware.celsius = celsius;
  return node != nullptr;
}

bool take_p_key(const DumpRow& row, Tables& tables) {
  constexpr std::size_t kMostKeys = 1024;
  Tables::Node* node = tables.node_of(row);
  const auto number = row.number("localportnum");
  const auto key = row.number("pkey");
  if (node != nullptr && node->identity && node->identity->is_switch() && number > 0U)
    return true;  // Those only filter.
  Tables::PortRows* rows = tables.port_of(node, number);
  if (rows == nullptr || !key || rows->p_keys.size() >= kMostKeys) return false;
  const bool is_full = row.number("membership") == 1U;
  rows->p_keys.emplace_back(row.number("blocknum").value_or(0) * 32 + row.number("index").value_or(0),
                            (*key & 0x7fffU) | (is_full ? Partition::kFullMember : 0));
  return true;
}

// "1/32/1" becomes "32/1": the first part is the chip, and no panel shows it.
bool take_label(const DumpRow& row, Tables& tables) {
  Tables::Node* node = tables.node_of(row);
  const auto number = row.number("portnum");
  if (node == nullptr || !number || *number > 254) return false;
  std::string_view label = row.text("label");
  if (row.number("asic") && row.number("cage")) consume(label, fmt::format("{}/", *row.number("asic")));
  const bool is_of_adapter = row.number("bus") || (node->identity && !node->identity->is_switch());
  if (!is_of_adapter && !label.empty())
    node->labels[*number] = label == std::to_string(*number) ? "" : to_lower(valid_utf8(label.substr(0, 16)));
  return true;
}

// No real row was seen, so a switch counts as static only if its row plainly says so.
bool take_adaptive_routing(const DumpRow& row, Tables& tables) {
  const auto guid = row.number("nodeguid");
  if (!guid || !tables.adaptive_switches || tables.adaptive_switches->size() > kMostDumpNodes) return false;
  if (row.number("e") != 0U || row.number("fr_enabled") > 0U || row.number("enable_by_sl_mask_hbf") > 0U)
    tables.adaptive_switches->insert(*guid);
  return true;
}

// A number with this unit after it. Without a unit nothing can be made of it.
std::optional<double> quantity_in(const DumpRow& row, const std::string& column, std::string_view unit) {
  const std::string text = to_lower(trim(row.text(column)));
  return text.ends_with(unit) ? parse_double(trim(std::string_view(text).substr(0, text.size() - unit.size())))
                              : std::nullopt;
}

// ibdiagnet writes the module register's own numbers: whole dBm in 2.10, and microwatts later. The upper limit of the
// received light tells which.
std::optional<double> plain_milliwatts_in(const DumpRow& row, const std::string& column) {
  const std::uint64_t limit = row.number("rxpowerhighthresh").value_or(0);
  const auto number = parse_double(row.text(column));
  if (!number) return std::nullopt;
  if (limit >= 500 && limit <= 32767) return *number / 1000;
  if (limit < 1 || limit > 40) return std::nullopt;
  const double dbm = *number >= 32768 ? *number - 65536 : *number;
  return std::pow(10, dbm / 10);
}

// Real dumps have -999.999 mW and inf mW for what was not measured.
std::optional<std::uint16_t> microwatts_in(const DumpRow& row, const std::string& column) {
  const auto dbm = quantity_in(row, column, "dbm");
  auto milliwatts = dbm > -99.0 ? std::optional(std::pow(10, *dbm / 10)) : quantity_in(row, column, "mw");
  if (!milliwatts) milliwatts = plain_milliwatts_in(row, column);
  return milliwatts >= 0.0 && milliwatts < 65.0 ? std::optional<std::uint16_t>(std::lround(*milliwatts * 1000))
                                                : std::nullopt;
}

Monitor light_in(const DumpRow& row, std::string_view side) {
  Monitor monitor;
  for (std::uint8_t lane = 0; lane < 4; ++lane) {
    const auto microwatts = microwatts_in(row, fmt::format("{}{}power", side, lane + 1));
    if (!microwatts) continue;
    // A lane without a reading is left out as an idle one is.
    monitor.may_have_idle_lanes |= monitor.count < lane;
    monitor.words[lane] = *microwatts;
    monitor.count = lane + 1;
  }
  const auto low = microwatts_in(row, fmt::format("{}powerlowthresh", side));
  // A limit of plain 0 was not read, and is not 0 dBm.
  if (low > 0 && row.number(fmt::format("{}powerlowthresh", side)) != 0U) {
    monitor.low_word = *low;
    monitor.high_word = microwatts_in(row, fmt::format("{}powerhighthresh", side)).value_or(0xffff);
  }
  return monitor;
}

Monitor temperature_in(const DumpRow& row) {
  const auto word = [&](const std::string& column) -> std::optional<std::uint16_t> {
    const auto celsius = quantity_in(row, column, "c");
    return celsius && *celsius != 0 && std::abs(*celsius) < 128
               ? std::optional<std::uint16_t>(static_cast<std::int16_t>(*celsius * 256))
               : std::nullopt;
  };
  Monitor monitor{.unit = Monitor::Unit::celsius_256ths};
  if (const auto value = word("temperature")) monitor.words[monitor.count++] = *value;
  if (const auto high = word("alarmtemperaturehighthresh")) {
    monitor.low_word = word("alarmtemperaturelowthresh").value_or(0);
    monitor.high_word = *high;
  }
  return monitor;
}

bool take_cable(const DumpRow& row, Tables& tables) {
  Tables::PortRows* rows = tables.port_of(row);
  if (rows == nullptr) return false;
  PortModule module{.vendor = short_text(row, "vendor"),
                    .part_number = short_text(row, "pn"),
                    .serial_number = short_text(row, "sn"),
                    .meters = quantity_in(row, "lengthdesc", "m")};
  if (to_lower(row.text("typedesc")).find("copper") != std::string::npos) {
    module.type = PortModule::Type::copper;
  } else {
    module.celsius = temperature_in(row);
    module.receive_watts = light_in(row, "rx");
    module.transmit_watts = light_in(row, "tx");
  }
  if (!(module.vendor + module.part_number + module.serial_number).empty())
    rows->module = std::make_unique<PortModule>(std::move(module));
  return true;
}

bool take_bit_errors(const DumpRow& row, Tables& tables) {
  constexpr std::uint64_t kNoErrors = 255;
  Tables::PortRows* rows = tables.port_of(row);
  const auto ratio = [&](unsigned field) -> std::optional<double> {
    const auto coefficient = row.number(fmt::format("field{}", field));
    const auto magnitude = row.number(fmt::format("field{}", field + 1));
    if (!coefficient || *coefficient > 15 || magnitude.value_or(0) == 0 || *magnitude > kNoErrors) return std::nullopt;
    return magnitude == kNoErrors ? 0 : parse_double(fmt::format("{}e-{}", *coefficient, *magnitude));
  };
  const PortPhy phy{.raw_ber = ratio(12), .effective_ber = ratio(14), .symbol_ber = ratio(16), .has_counts = false};
  if (rows != nullptr && (phy.raw_ber || phy.effective_ber || phy.symbol_ber))
    rows->phy = std::make_unique<PortPhy>(phy);
  return rows != nullptr;
}

}  // namespace

std::optional<WallTime> parse_run_date(std::string_view text) {
  const std::string_view day = next_word(text);
  const std::string_view time = next_word(text);
  std::string_view zone = trim(text);
  zone.remove_prefix(std::min(zone.find_last_of("+-"), zone.size()));
  const auto date = zone.size() == 5
                        ? parse_date(fmt::format("{}T{}{}:{}", day, time, zone.substr(0, 3), zone.substr(3)))
                        : parse_date(fmt::format("{} {}", day, time));
  return date && is_plausible(*date) ? std::optional(*date) : std::nullopt;
}

std::string_view DumpRow::text(std::string_view column) const {
  const auto found = columns.find(column);
  const std::string_view cell = found != columns.end() ? trim(cells_[found->second]) : "";
  return cell == "N/A" || cell == "n/a" || cell == "NA" || cell == "ERR" || cell == "-1" ? "" : cell;
}

std::optional<std::uint64_t> DumpRow::number_at(std::size_t position) const {
  constexpr std::uint64_t kNotRead = 0xfffffffffffffffe;
  const auto value = parse_integer(trim(cells_[position]));
  return value < kNotRead ? value : std::nullopt;
}

std::optional<std::uint64_t> DumpRow::number(std::string_view column) const {
  const auto found = columns.find(column);
  return found != columns.end() ? number_at(found->second) : std::nullopt;
}

Tables::Node* IbdiagnetTables::node_of(const DumpRow& row, std::string_view column) {
  const Guid guid = row.number(column).value_or(0);
  is_too_large = is_too_large || nodes.size() > kMostDumpNodes;
  return guid != 0 && !is_too_large ? &nodes[guid] : nullptr;
}

Tables::PortRows* IbdiagnetTables::port_of(Node* node, std::optional<std::uint64_t> number) {
  is_too_large = is_too_large || port_count > kMostDumpPorts;
  if (node == nullptr || !number || *number > 254 || is_too_large) return nullptr;
  const auto [entry, is_new] = node->ports.try_emplace(*number);
  port_count += is_new ? 1 : 0;
  return &entry->second;
}

Tables::PortRows* IbdiagnetTables::port_of(const DumpRow& row) {
  return port_of(node_of(row), row.number(row.columns.contains("portnum") ? "portnum" : "portnumber"));
}

DumpSection reader_of_section(std::string_view name, const DumpRow::Columns& columns, IbdiagnetTables& tables) {
  static const std::map<std::string_view, bool (*)(const DumpRow&, Tables&)> readers{
      {"run_info", take_run_info},         {"nodes", take_node},
      {"ports", take_port_info},           {"links", take_link},
      {"sm_info", take_manager},           {"pm_port_samples_control", take_tick},
      {"nodes_info", take_firmware},       {"general_info_smp", take_firmware},
      {"temp_sensing", take_temperature},  {"pkey", take_p_key},
      {"port_hierarchy_info", take_label}, {"cable_info", take_cable},
      {"phy_db16", take_bit_errors},       {"index_table", take_index},
      {"ar_info", take_adaptive_routing}};
  if (name == "ar_info") tables.adaptive_switches.emplace();
  if (name == "pm_info" || name == "pm_delta") return {counter_reader(columns, tables, name == "pm_info")};
  const auto found = readers.find(name);
  // No real dump has confirmed the columns of these two, so other columns are no damage.
  const bool is_guessed = name == "cable_info" || name == "phy_db16";
  if (found == readers.end() || (is_guessed && (!columns.contains("nodeguid") ||
                                                (!columns.contains("portnum") && !columns.contains("portnumber")))))
    return {};
  return {[take = found->second, &tables](const DumpRow& row) { return take(row, tables); },
          name == "nodes" || name == "ports" || name == "links"};
}

}  // namespace ibx::formats
