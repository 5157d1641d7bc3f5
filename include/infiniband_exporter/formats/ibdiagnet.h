#pragma once

#include <functional>
#include <memory>

#include "infiniband_exporter/base/result.h"
#include "infiniband_exporter/model/dump.h"

namespace ibx::formats {

struct IbdiagnetTables;

// Gives the text of the file beside the db_csv that has this extension. None if there is no such file.
using SideFiles = std::function<std::optional<Result<std::string>>(std::string_view extension)>;

// Reads an ibdiagnet2.db_csv line by line. Each section is START_NAME, a header, rows, and END_NAME.
class IbdiagnetParser {
 public:
  // Whether a file that begins with this text is one.
  static bool recognizes(std::string_view head);

  IbdiagnetParser();
  ~IbdiagnetParser();

  Result<> take(std::string_view line);
  Result<FabricDump> finish(const SideFiles& side_files);

 private:
  struct Section;

  Result<> take_row(std::string_view line);

  std::unique_ptr<IbdiagnetTables> tables_;
  std::unique_ptr<Section> section_;                       // Null between two.
  std::map<std::string, std::uint64_t> rows_of_sections_;  // Of those that are read.
  std::size_t line_number_ = 0;
  std::size_t bad_rows_ = 0;
  std::size_t first_bad_row_ = 0;
  bool awaits_index_ = false;
};

}  // namespace ibx::formats
