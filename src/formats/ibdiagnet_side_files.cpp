// The files that ibdiagnet writes beside its db_csv. A run leaves the files of older runs in the folder.
#include <algorithm>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/ibdiagnet_tables.h"

namespace ibx::formats {
namespace {

// Each of these readers returns the number of the first line that makes no sense, or 0.
class SideFileReader {
 public:
  explicit SideFileReader(IbdiagnetTables& tables) : tables_(tables) {}

  // A record is a line "Port=3 Lid=0x2 GUID=0x2ab Port Name=…", and then lines "Key: value".
  std::size_t read_cables(std::string_view text) {
    std::map<std::string, std::string> record;
    std::size_t first_bad = 0;
    for (std::size_t number = 1; !text.empty(); ++number) {
      const std::string_view line = trim(next_line(text));
      if (to_lower(line.substr(0, 5)) == "port=") {
        take_module(std::exchange(record, {}));
        if (!start_record(to_lower(line), record) && first_bad == 0) first_bad = number;
      } else if (const auto colon = line.find(':'); colon != std::string_view::npos && record.size() < kMostKeys) {
        std::string key = to_lower(line.substr(0, colon));
        std::erase(key, ' ');
        if (key == "length" || key == "type") key += "desc";
        const std::string_view value = trim(line.substr(colon + 1));
        record.emplace(key, key.ends_with("power") ? power_in(value) : std::string(value));
      }
    }
    take_module(record);
    return first_bad;
  }

  // A table with colons between its cells. The last one is a name, which can hold more.
  std::size_t read_bit_errors(std::string_view text) {
    DumpRow::Columns columns;
    std::size_t width = 0;
    std::size_t first_bad = 0;
    for (std::size_t number = 1; !text.empty(); ++number) {
      const std::string_view line = trim(next_line(text));
      if (line.empty() || line.starts_with('#')) continue;
      const std::vector<std::string_view> cells = split(line.substr(0, kLongestRow), ':');
      if (!columns.contains("guid")) {
        columns.clear();
        for (width = 0; width < cells.size(); ++width) columns.emplace(to_lower(trim(cells[width])), width);
      } else if ((cells.size() < width || !take_ratios(DumpRow(columns, cells))) && first_bad == 0) {
        first_bad = number;
      }
    }
    return first_bad;
  }

  // A line "…: Switch 0x2ab" begins a table, whose lines are "0x0002 : 003 : …", a LID and its port.
  std::size_t read_routes(std::string_view text) {
    constexpr std::uint8_t kNoExit = 255;
    constexpr std::size_t kMostEntries = std::size_t{1} << 29U;
    std::vector<std::uint8_t>* table = nullptr;
    std::size_t entries = 0;
    for (std::size_t number = 1; !text.empty(); ++number) {
      const std::string line = to_lower(trim(next_line(text)));
      if (const auto at = line.find("switch 0x"); at != std::string::npos && !line.starts_with('#')) {
        std::string_view rest = std::string_view(line).substr(at + 7);
        const Guid guid = parse_integer(next_word(rest)).value_or(0);
        table = tables_.nodes.contains(guid) ? &tables_.forwarding[guid] : nullptr;
      } else if (line.starts_with("0x") && table != nullptr) {
        const std::vector<std::string_view> cells = split(line, ':');
        const std::uint64_t lid = parse_integer(trim(cells[0])).value_or(UINT64_MAX);
        const std::string_view exit = cells.size() > 1 ? trim(cells[1]) : "";
        const std::uint64_t port = exit == "unreachable" ? kNoExit : parse_decimal(exit).value_or(UINT64_MAX);
        if (lid <= 0xbfff && lid >= table->size()) entries += lid + 1 - table->size();
        if (lid > 0xbfff || port > kNoExit || entries > kMostEntries) {
          tables_.forwarding.clear();  // A missing entry would look like a dead end.
          return number;
        }
        if (lid >= table->size()) table->resize(lid + 1, kNoExit);
        (*table)[lid] = static_cast<std::uint8_t>(port);
      }
    }
    return 0;
  }

 private:
  static constexpr std::size_t kMostKeys = 500;
  static constexpr std::size_t kLongestRow = 4096;

  // "0.501 mW, 65533.000 dBm" is -3 dBm: version 2.10 prints a whole number unsigned, and makes the mW of that. What
  // was not read is -999.999 mW or -40 dBm.
  static std::string power_in(std::string_view value) {
    const auto comma = value.find(", ");
    if (comma == std::string_view::npos) return std::string(value);
    std::string_view rest = value.substr(comma + 2);
    double dbm = parse_double(next_word(rest)).value_or(-40);
    if (dbm >= 32768) dbm -= 65536;
    return value.starts_with('-') || dbm <= -40 ? "" : fmt::format("{} dBm", dbm);
  }

  // The GUID is the port's, or its node's. None for a port that the db_csv lacks.
  std::optional<Guid> node_at(Guid guid) {
    if (nodes_.empty()) {
      for (const auto& [node_guid, node] : tables_.nodes) {
        for (const auto& [number, rows] : node.ports) nodes_[rows.guid] = node_guid;
        nodes_.emplace(node_guid, node_guid);
      }
    }
    return guid != 0 && nodes_.contains(guid) ? std::optional(nodes_[guid]) : std::nullopt;
  }

  bool start_record(std::string_view line, std::map<std::string, std::string>& record) {
    std::optional<std::uint64_t> port;
    std::optional<Guid> guid;
    for (std::string_view word = next_word(line); !word.empty() && !word.starts_with("name="); word = next_word(line)) {
      if (consume(word, "port=")) port = parse_decimal(word);
      if (consume(word, "guid=")) guid = parse_integer(word);
    }
    if (const auto node = guid && port ? node_at(*guid) : std::nullopt)
      record = {{"nodeguid", format_guid(*node)}, {"portnum", std::to_string(port.value_or(0))}};
    return guid && port;
  }

  void take_module(const std::map<std::string, std::string>& record) {
    DumpRow::Columns columns;
    std::vector<std::string_view> cells;
    for (const auto& [key, value] : record) {
      columns.emplace_hint(columns.end(), key, cells.size());
      cells.emplace_back(value);
    }
    if (const auto take = reader_of_section("cable_info", columns, tables_).take) take(DumpRow(columns, cells));
  }

  bool take_ratios(const DumpRow& row) {
    const auto ratio = [&](std::string_view column) -> std::optional<double> {
      constexpr double kNoErrors = 1e-250;  // It prints 1.5e-254.
      const auto value = parse_double(row.text(column));
      if (!value || !(*value >= 0 && *value < 1)) return std::nullopt;
      return *value < kNoErrors ? 0 : *value;
    };
    const PortPhy phy{.raw_ber = ratio("raw ber"),
                      .effective_ber = ratio("effective ber"),
                      .symbol_ber = ratio("symbol ber"),
                      .has_counts = false};
    const auto node = node_at(row.number("guid").value_or(0));
    IbdiagnetTables::PortRows* rows = node ? tables_.port_of(&tables_.nodes.at(*node), row.number("#ib")) : nullptr;
    if (rows != nullptr && !rows->phy && (phy.raw_ber || phy.effective_ber || phy.symbol_ber))
      rows->phy = std::make_unique<PortPhy>(phy);
    return row.number("guid") && row.number("#ib");
  }

  IbdiagnetTables& tables_;
  std::unordered_map<Guid, Guid> nodes_;
};

// What follows the colon of the comment with these words.
std::optional<std::string_view> comment_in(std::string_view text, std::string_view words) {
  while (!text.empty()) {
    const std::string_view line = trim(next_line(text));
    if (line.starts_with('#') && to_lower(trim(line.substr(1))).starts_with(words))
      return trim(line.substr(line.find(':') + 1));
  }
  return std::nullopt;
}

// Empty if the file is of the same run as the db_csv.
std::string describe_other_run(std::string_view text, std::optional<WallTime> date) {
  const auto own = parse_run_date(comment_in(text.substr(0, 65536), "running timestamp").value_or(""));
  if (!own || !date) return "no date shows that it is of the same run";
  if (*own == *date) return "";
  return fmt::format("it is {} {} than the db_csv", spell_duration(std::chrono::abs(*date - *own)),
                     *own < *date ? "older" : "newer");
}

}  // namespace

void read_side_files(const SideFiles& files, IbdiagnetTables& tables) {
  using Read = std::size_t (SideFileReader::*)(std::string_view);
  constexpr auto kFiles =
      std::to_array<std::pair<std::string_view, Read>>({{".cables", &SideFileReader::read_cables},
                                                        {".net_dump_ext", &SideFileReader::read_bit_errors},
                                                        {".fdbs", &SideFileReader::read_routes}});
  SideFileReader reader(tables);
  for (const auto& [extension, read] : kFiles) {
    const auto file = files(extension);
    if (!file) continue;
    const std::string_view text = *file ? std::string_view(**file) : "";
    if (!*file) {
      tables.damage = file->error().message;
    } else if (const std::string why = describe_other_run(text, tables.date); !why.empty() && !text.empty()) {
      tables.notes.push_back(fmt::format("the dump's {} file is not read: {}", extension, why));
    } else if (!comment_in(text.substr(text.size() - std::min<std::size_t>(text.size(), 4096)), "file closed at")) {
      tables.damage =
          fmt::format("the dump's {} file is cut short or altered: it does not end in \"File closed at\"", extension);
    } else if (const std::size_t line = (reader.*read)(text); line != 0) {
      tables.damage = fmt::format("line {} of the dump's {} file cannot be read", line, extension);
    }
  }
}

}  // namespace ibx::formats
