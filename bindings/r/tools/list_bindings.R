# Prints the rows of the table in src/call.cpp.

source("R/functions.R")
source("R/wrappers.R")

for (row in bound_rows()) {
  nullable <- vapply(row$arguments, is.null, logical(1))
  parameters <- paste0(names(row$arguments), ifelse(nullable, "?", ""), collapse = " ")
  cat(sprintf('{"%s", {%s, "%s"}},\n', row$names, row$names, parameters), sep = "")
}
