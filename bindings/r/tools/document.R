# Writes NAMESPACE and man/ from the comments in R/ and the table of functions. Run it in the package's folder.

source("tools/help.R")

# Sourcing is enough, and needs no compiled code.
package <- new.env()
for (file in sort(list.files("R", full.names = TRUE), method = "radix")) sys.source(file, package, toplevel.env = globalenv())
roxygen2::roxygenise(load_code = function(path) package)
