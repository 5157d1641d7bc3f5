#pragma once

#include <set>
#include <unordered_map>

#include "infiniband_exporter/base/result.h"
#include "infiniband_exporter/formats/ibdiagnet.h"
#include "infiniband_exporter/model/dump.h"

// The parts of IbdiagnetParser: what its sections say, collected by node and port, in whatever order they come.
namespace ibx::formats {

// One row of a section. Columns are found by name, in any letter case; the names here are in lower case.
class DumpRow {
 public:
  using Columns = std::map<std::string, std::size_t, std::less<>>;

  DumpRow(const Columns& names, const std::vector<std::string_view>& cells) : columns(names), cells_(cells) {}

  // Both are empty for a column that is not there, and for a value that ibdiagnet could not read.
  std::string_view text(std::string_view column) const;
  std::optional<std::uint64_t> number(std::string_view column) const;
  std::optional<std::uint64_t> number_at(std::size_t position) const;

  const Columns& columns;

 private:
  const std::vector<std::string_view>& cells_;
};

struct IbdiagnetTables {
  struct PortRows {
    std::optional<Port> port{};  // None if PORTS lacks it, as it does a port that is down.
    Guid guid = 0;
    Lid lid = 0;
    std::uint8_t lmc = 0;
    bool runs_subnet_manager = false;
    std::optional<std::uint8_t> fec_mode{};
    PortId peer{};  // By node GUID.
    PortReading totals{};
    PortReading rise{};
    std::vector<std::pair<unsigned, std::uint16_t>> p_keys{};  // With their positions.
    std::unique_ptr<PortModule> module{};
    std::unique_ptr<PortPhy> phy{};
  };

  struct Node {
    std::optional<Identity> identity{};  // None if NODES lacks it.
    std::uint16_t model = 0;
    Guid system_guid = 0;
    std::uint8_t port_count = 0;
    std::optional<std::uint8_t> tick{};
    std::map<std::uint8_t, PortRows> ports{};
    std::map<unsigned, std::string> labels{};
    SwitchHardware hardware{};  // Of an adapter, only its firmware and its temperature.
  };

  // Null for a row that names none, and past the limits.
  Node* node_of(const DumpRow& row, std::string_view column = "nodeguid");
  PortRows* port_of(const DumpRow& row);
  PortRows* port_of(Node* node, std::optional<std::uint64_t> number);

  std::unordered_map<Guid, Node> nodes;
  std::size_t port_count = 0;
  bool is_too_large = false;
  std::optional<WallTime> date;
  Duration pause = 1s;  // Between the two readings of the counters.
  std::vector<SubnetManager> managers;
  std::set<std::string_view> omissions;             // What ibdiagnet's arguments leave out, in our own words.
  std::optional<std::set<Guid>> adaptive_switches;  // None without the section AR_INFO.
  ForwardingTables forwarding;
  std::vector<std::string> notes;
  std::string damage;                                   // Of the files beside the db_csv.
  std::map<std::string, std::uint64_t> announced_rows;  // By section, from INDEX_TABLE.
};

// How one section's rows are read. `take` returns false for a row that makes no sense.
struct DumpSection {
  using Take = std::function<bool(const DumpRow&)>;

  Take take{};            // Null for a section that is not read.
  bool is_vital = false;  // Without one of its rows, the topology would be wrong.
};

DumpSection reader_of_section(std::string_view name, const DumpRow::Columns& columns, IbdiagnetTables& tables);

std::optional<WallTime> parse_run_date(std::string_view text);  // "2026-01-15 12:00:00 UTC +0000"

// Adds what the files of the same run have: modules, bit error ratios and forwarding tables.
void read_side_files(const SideFiles& files, IbdiagnetTables& tables);

Result<FabricDump> assemble_dump(IbdiagnetTables& tables);

}  // namespace ibx::formats
