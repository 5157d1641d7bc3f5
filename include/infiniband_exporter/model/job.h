#pragma once

#include <string>

namespace ibx {

// A running job of Slurm. Its user and its name are untrusted, and valid UTF-8.
struct Job {
  std::string id{};
  std::string user{};
  std::string nodes{};  // A hostlist.
  std::string name{};
};

}  // namespace ibx
