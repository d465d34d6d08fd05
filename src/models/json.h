#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>

namespace tenon::models {

/// Also takes comments, and reads Python's NaN and Infinity as strings. Errors give `name`, and for a fault of syntax
/// the line and column. Text that is too deeply nested or has too many values is refused before any is built.
nlohmann::json parse_json(std::string text, const std::string& name);

}  // namespace tenon::models
