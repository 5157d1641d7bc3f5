#pragma once

#include <string>

namespace ibx {

// A running job of Slurm. Its user and its name are untrusted, and valid UTF-8.
struct Job {
  std::string id{};
  std::string user{};
  std::string nodes{};  // A hostlist.
  std::string name{};
  std::string shown_id{};  // As squeue shows it, such as 4711_3 for a task of an array.

  bool has_id(std::string_view any) const { return !any.empty() && (any == id || any == shown_id); }
};

}  // namespace ibx
