#pragma once

#include <string>
#include <vector>

namespace ibx::formats {

// Lines that show that a job is getting on. The lines given are in lower case, with single spaces.

// Steps, losses or throughput.
bool is_progress(std::string_view line);
// A row of a benchmark's table.
bool is_result_row(std::string_view line);
// Each line of progress holds one of these, of five bytes or more.
std::vector<std::string> progress_keys();

}  // namespace ibx::formats
