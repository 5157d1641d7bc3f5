#pragma once

#include "infiniband_exporter/base/result.h"
#include "infiniband_exporter/formats/ibdiagnet.h"
#include "infiniband_exporter/model/dump.h"

namespace ibx::formats {

// Reads an ibdiagnet2.db_csv, the folder that has one, or saved output of ibnetdiscover. A db_csv is read as a stream.
// Such a file holds keys, so no error repeats anything of it.
Result<FabricDump> load_dump(const std::string& path);

// `next_piece` gives the bytes of the file bit by bit, and then "".
Result<FabricDump> parse_dump(const std::function<Result<std::string>()>& next_piece, const SideFiles& side_files = {});

}  // namespace ibx::formats
