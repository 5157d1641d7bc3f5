#include "infiniband_exporter/formats/ibdiagnet.h"

#include <algorithm>

#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/ibdiagnet_tables.h"

namespace ibx::formats {
namespace {

constexpr std::string_view kSeparators = ",;\t";

// A spreadsheet pads each line to the width of the widest.
std::string_view without_padding(std::string_view line) {
  return trim(line.substr(0, line.find_last_not_of(",;\t ") + 1));
}

// "nodes" for START_NODES. Empty if the line is no such mark.
std::string marked_section(std::string_view line, std::string_view prefix) {
  constexpr std::size_t kLongestMark = 80;
  if (line.size() > kLongestMark) return "";
  std::string name = to_lower(line);
  std::erase(name, '"');
  const bool is_mark =
      name.starts_with(prefix) && name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string::npos;
  return is_mark ? name.substr(prefix.size()) : "";
}

// ibdiagnet quotes text without escaping what is in it, so a CSV library cannot read its rows. A quoted cell ends at
// the first quote before a separator; or, with `is_greedy`, at the last.
void split_row(std::string_view line, char separator, bool is_greedy, std::vector<std::string_view>& cells) {
  cells.clear();
  const std::array closing{'"', separator};
  for (std::size_t at = 0; at <= line.size();) {
    const bool is_quoted = at < line.size() && line[at] == '"';
    const std::string_view needle(closing.data(), closing.size());
    std::size_t end = line.find(separator, at);
    if (is_quoted) {
      const std::size_t quote = is_greedy ? line.rfind(needle) : line.find(needle, at + 1);
      end = quote != std::string_view::npos && quote > at ? quote + 1 : std::string_view::npos;
    }
    end = std::min(end, line.size());
    std::string_view cell = line.substr(at, end - at);
    if (is_quoted && cell.size() >= 2 && cell.ends_with('"')) cell = cell.substr(1, cell.size() - 2);
    cells.push_back(cell);
    at = end + 1;
  }
}

}  // namespace

struct IbdiagnetParser::Section {
  std::string name;
  char separator = ',';
  std::size_t width = 0;  // 0 until the header has been read.
  DumpRow::Columns columns{};
  DumpSection reader{};
  std::vector<std::string_view> cells{};
};

IbdiagnetParser::IbdiagnetParser() : tables_(std::make_unique<IbdiagnetTables>()) {}
IbdiagnetParser::~IbdiagnetParser() = default;

bool IbdiagnetParser::recognizes(std::string_view head) {
  for (head = head.substr(0, 65536); !head.empty();) {
    if (!marked_section(without_padding(next_line(head)), "start_").empty()) return true;
  }
  return false;
}

Result<> IbdiagnetParser::take(std::string_view line) {
  ++line_number_;
  const std::string_view bare = without_padding(line);
  if (bare.empty()) return {};
  if (std::string name = marked_section(bare, "start_"); !name.empty()) {
    if (section_)
      return fail("line {}: a section starts before the one above has ended; is a part of the file missing?",
                  line_number_);
    awaits_index_ = awaits_index_ && name != "index_table";
    section_ = std::make_unique<Section>(Section{std::move(name)});
  } else if (!section_) {
    awaits_index_ = awaits_index_ || to_lower(bare).find("index_table offset") != std::string::npos;
  } else if (marked_section(bare, "end_") == section_->name) {
    section_.reset();
  } else if (section_->width == 0) {
    const auto separator = bare.find_first_of(kSeparators);
    if (separator != std::string_view::npos) section_->separator = bare[separator];
    split_row(bare, section_->separator, /*is_greedy=*/false, section_->cells);
    for (const std::string_view cell : section_->cells)
      section_->columns.emplace(to_lower(trim(cell)), section_->width++);
    section_->reader = reader_of_section(section_->name, section_->columns, *tables_);
    if (section_->reader.take) rows_of_sections_.emplace(section_->name, 0);
  } else if (section_->reader.take) {
    ++rows_of_sections_[section_->name];
    return take_row(trim(line));
  }
  return {};
}

Result<> IbdiagnetParser::take_row(std::string_view line) {
  std::vector<std::string_view>& cells = section_->cells;
  const auto fits = [&] {
    while (cells.size() > section_->width && trim(cells.back()).empty()) cells.pop_back();
    return cells.size() == section_->width;
  };
  split_row(line, section_->separator, /*is_greedy=*/false, cells);
  if (!fits()) split_row(line, section_->separator, /*is_greedy=*/true, cells);
  if (fits() && section_->reader.take(DumpRow(section_->columns, cells))) return {};
  if (tables_->is_too_large) return fail("line {}: it has more than 200,000 nodes or a million ports", line_number_);
  if (section_->reader.is_vital)
    return fail("line {}: this row of the topology is damaged or cut short, or its section lacks a column",
                line_number_);
  if (bad_rows_++ == 0) first_bad_row_ = line_number_;
  return {};
}

Result<FabricDump> IbdiagnetParser::finish(const SideFiles& side_files) {
  if (section_) return fail("it is cut short: it ends within a section, at line {}", line_number_);
  if (awaits_index_)
    return fail("it is cut short: it ends at line {}, before the INDEX_TABLE that it announces", line_number_);
  std::string thinned;
  for (const auto& [name, rows] : rows_of_sections_) {
    const std::uint64_t announced = tables_->announced_rows[name];
    if (rows >= announced) continue;
    thinned = fmt::format("section {} has {} of the {} rows that its index announces", name, rows, announced);
    // What is missing there would look like dead devices.
    if (name == "nodes" || name == "ports" || name == "links") return fail("its {}", thinned);
  }
  if (side_files) read_side_files(side_files, *tables_);
  auto dump = assemble_dump(*tables_);
  if (dump && !thinned.empty()) dump->info.damage = "the dump's " + thinned;

  if (dump && bad_rows_ > 0)
    dump->info.damage = fmt::format("{} of the dump cannot be read; the first is line {}",
                                    counted(bad_rows_, "row", "rows"), first_bad_row_);
  return dump;
}

}  // namespace ibx::formats
