#include "infiniband_exporter/formats/cabling_plan.h"

#include <algorithm>
#include <filesystem>

#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/csv.h"
#include "infiniband_exporter/formats/dump.h"
#include "infiniband_exporter/formats/name_index.h"
#include "infiniband_exporter/formats/topology_text.h"
#include "infiniband_exporter/model/host.h"

namespace ibx::formats {
namespace {

enum Column : std::uint8_t { from, from_port, to, to_port, label, speed, from_guid, to_guid };
using Columns = std::array<std::optional<std::size_t>, to_guid + 1>;

constexpr std::size_t kLinesBeforeTheHeader = 100;
constexpr std::size_t kBytesBeforeTheHeader = 65536;
constexpr std::size_t kMostLinesOfARow = 10;
constexpr std::size_t kLongestCell = 1024;

// In lower case, without spaces or marks.
std::optional<Column> column_named(std::string_view cell) {
  std::string title = to_lower(cell);
  std::erase_if(title, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  std::string_view rest = title;
  consume(rest, "fields");
  const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, rest) > 0;
  };
  const auto starts_with_one_of = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::any_of(names, [&](std::string_view name) { return consume(rest, name); });
  };
  if (is_one_of({"label", "cablelabel", "cableid"})) return label;
  if (is_one_of({"speed", "rate", "linkspeed"})) return speed;
  const bool is_first = starts_with_one_of({"from", "start", "source", "src", "local"});
  if (!is_first && !starts_with_one_of({"to", "end", "destination", "dest", "dst", "remote", "peer"}))
    return std::nullopt;
  if (is_one_of({"", "device", "name", "devicename", "node", "host", "switch"})) return is_first ? from : to;
  if (rest == "guid") return is_first ? from_guid : to_guid;
  return is_one_of({"port", "portnumber"}) ? std::optional(is_first ? from_port : to_port) : std::nullopt;
}

std::optional<Columns> columns_of(const std::vector<std::string>& cells) {
  Columns columns;
  for (std::size_t position = 0; position < cells.size(); ++position) {
    const auto column = cells[position].size() < kLongestCell ? column_named(cells[position]) : std::nullopt;
    if (column && !columns[*column]) columns[*column] = position;
  }
  return columns[from] && columns[from_port] && columns[to] && columns[to_port] ? std::optional(columns) : std::nullopt;
}

// The delimiter, and the text from the header on with the number of lines before it.
std::optional<std::tuple<char, std::string_view, std::size_t>> find_header(std::string_view text) {
  for (std::size_t skipped = 0; skipped < kLinesBeforeTheHeader && !text.empty(); ++skipped) {
    const std::string_view table = text;
    const std::string_view line = next_line(text).substr(0, kBytesBeforeTheHeader);
    for (const char delimiter : {',', ';', '\t', '|'}) {
      bool is_header = false;
      read_csv(line, delimiter,
               [&](const auto& cells, auto, auto) { return is_header = columns_of(cells).has_value(); });
      if (is_header) return std::tuple(delimiter, table, skipped);
    }
  }
  return std::nullopt;
}

class TableReader {
 public:
  void take(const std::vector<std::string>& cells, std::size_t line, std::size_t last_line) {
    const auto cell = [&](Column column) -> std::string_view {
      return columns_[column] && *columns_[column] < cells.size() ? std::string_view(cells[*columns_[column]]) : "";
    };
    // A header can come again, on each page or for each rack.
    if (const auto header = !columns_[from] || column_named(cell(from_port)) || cells.front().starts_with('#')
                                ? columns_of(cells)
                                : std::nullopt) {
      columns_ = *header;
      return;
    }
    const auto filled = std::ranges::count_if(cells, [](const std::string& text) { return !text.empty(); });
    const bool is_prose =
        filled == 1 || (cell(from_port).empty() && cell(to_port).empty() && (cell(from).empty() || cell(to).empty()));
    if (last_line - line >= kMostLinesOfARow ||
        std::ranges::any_of(std::array{from, from_port, to, to_port},
                            [&](Column column) { return cell(column).find('\n') != std::string_view::npos; })) {
      plan.problems.emplace_back(line, fmt::format("a quote is not closed, up to line {}", last_line));
    } else if (filled == 1 && std::ranges::count_if(cells.front(), [](char mark) {
                                return mark == ',' || mark == ';' || mark == '\t';
                              }) >= 3) {
      plan.problems.emplace_back(line, "it has another separator than the header");
    } else if (is_prose || cells.front().starts_with('#')) {
      return;
    } else if (cell(from).empty() || cell(to).empty()) {
      plan.problems.emplace_back(line, "it names only one end");
    } else if (std::ranges::any_of(cells, [](const std::string& text) { return text.size() > kLongestCell; })) {
      plan.problems.emplace_back(line, fmt::format("a cell is longer than {} bytes", kLongestCell));
    } else {
      const auto rate = parse_planned_speed(cell(speed));
      if (!rate && !cell(speed).empty())
        plan.problems.emplace_back(line, fmt::format("\"{}\" is not a speed such as 4x NDR or 400G", cell(speed)));
      plan.cables.push_back({{{{device(cell(from), cell(from_guid)), std::string(cell(from_port))},
                               {device(cell(to), cell(to_guid)), std::string(cell(to_port))}}},
                             line,
                             std::string(cell(label)),
                             std::string(cell(speed)),
                             rate.value_or(0)});
    }
  }

  CablingPlan plan;

 private:
  std::uint32_t device(std::string_view name, std::string_view guid_text) {
    const Guid guid = parse_hex(guid_text).value_or(0);
    const auto [entry, is_new] = devices_.try_emplace(fmt::format("{:x} {}", guid, folded(name)), plan.devices.size());
    if (is_new) plan.devices.push_back({.guid = guid, .name = std::string(name)});
    return entry->second;
  }

  Columns columns_{};
  std::unordered_map<std::string, std::uint32_t> devices_;
};

}  // namespace

std::optional<double> parse_planned_speed(std::string_view text) {
  std::string typed = to_lower(text);
  std::erase_if(typed, [](char letter) { return letter == ' ' || letter == '-'; });
  std::string_view rest = typed;
  consume(rest, "ib");
  std::uint64_t lanes = 4;
  if (const auto cross = rest.find('x'); cross != std::string_view::npos && parse_decimal(rest.substr(0, cross))) {
    lanes = *parse_decimal(rest.substr(0, cross));
    rest.remove_prefix(cross + 1);
  }
  if (const LinkRate rate{static_cast<std::uint8_t>(lanes), parse_speed(rest)}; rate.known() && lanes <= 12)
    return rate.raw_bytes_per_second();
  if (parse_speed(rest.substr(0, 3)) != Speed::unknown) rest.remove_prefix(3);  // HDR100
  const auto rate = host::parse_rate(rest);
  return rate ? std::optional(*rate) : std::nullopt;
}

CablingPlan CablingPlan::of(const Topology& dump) {
  CablingPlan plan{.devices = {dump.devices.begin(), dump.devices.end()}, .is_dump = true};
  for (const auto& [near, far] : edges_of(dump))
    plan.cables.push_back(
        {.ends = {{{near.index, std::to_string(near.port->number)}, {far.index, std::to_string(far.port->number)}}},
         .usual_rate = near.port->rate});
  return plan;
}

Result<CablingPlan> CablingPlan::parse(std::string_view text, const NameMap& names) {
  if (const auto header = find_header(text)) {
    const auto [delimiter, table, skipped] = *header;
    TableReader reader;
    const auto is_within_limit = [&] { return reader.plan.cables.size() + reader.plan.problems.size() <= kMostCables; };
    std::optional<std::size_t> overlong_row;
    read_csv(table, delimiter, [&, before = skipped](const auto& cells, std::size_t first, std::size_t last) {
      if (cells.size() > kMostCsvCells) overlong_row = before + first;
      reader.take(cells, before + first, before + last);
      return is_within_limit() && !overlong_row;
    });
    if (overlong_row) return fail("line {}: the row has more than {} cells", *overlong_row, kMostCsvCells);
    if (!is_within_limit()) return fail("has more than {} cables", kMostCables);
    return std::move(reader.plan);
  }
  ParsedTopology parsed = parse_topology(text);
  if (!parsed.bad_lines.empty())
    return fail("line {}: {}", parsed.bad_lines.front().number, parsed.bad_lines.front().problem);
  if (parsed.topology.devices.empty()) {
    return fail(
        "holds no output of ibnetdiscover, and no header with from, from_port, to and to_port, or StartDevice, "
        "StartPort, EndDevice and EndPort");
  }
  names.apply(parsed.topology);
  return of(parsed.topology);
}

Result<CablingPlan> CablingPlan::load(const std::string& path, const NameMap& names) {
  std::error_code ignored;
  if (path.ends_with(".db_csv") || std::filesystem::is_directory(path, ignored)) {
    auto dump = load_dump(path);
    if (!dump) return fail(dump.error());
    names.apply(dump->topology);
    return of(dump->topology);
  }
  const auto text = read_text_file(path, 128 * kMebibyte);
  if (!text) return fail(text.error());
  return parse(*text, names).map_error([&](const Error& error) { return Error{path + " " + error.message}; });
}

}  // namespace ibx::formats
