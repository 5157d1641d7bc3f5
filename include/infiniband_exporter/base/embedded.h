#pragma once

#include <optional>
#include <string_view>

// What the build puts into the binary. It is defined in one generated file, so that a commit, or a change to the page
// or the runbook, recompiles nothing else.
namespace ibx {

extern const std::string_view kVersion;
extern const std::string_view kRevision;
extern const std::string_view kCompiler;

// A file of page/, one of the page's libraries, or findings.md, by its name without a folder.
std::optional<std::string_view> embedded_file(std::string_view name);

}  // namespace ibx
